# The pods of ../cohort, run by the Dask operator: it scales the workers, and removes the cluster when the run ends.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../cohort
  - dask-job.yaml
  - autoscaler.yaml
  - network-policy.yaml

patches:
  - path: scheduler.yaml
  - target:
      name: tbdask-worker
    patch: | # the operator finds the deployment of a retired worker by the worker's name
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --name=$(DASK_WORKER_NAME)
  - target:
      kind: Deployment|Job|Service
    patch: | # these are copied into the DaskJob, and not applied themselves
      kind: any
      metadata:
        name: any
        annotations:
          config.kubernetes.io/local-config: "true"

replacements:
  - path: copies.yaml
