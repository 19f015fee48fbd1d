apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: tbdask
spec:
  cluster: tbdask
  minimum: 1
  maximum: 32
