# Filled in by copies.yaml.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: tbdask
spec:
  job: {}
  cluster:
    spec:
      scheduler: {}
      worker: {}
