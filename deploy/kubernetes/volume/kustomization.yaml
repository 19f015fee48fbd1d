# Scans and results on a volume that many nodes can write to. The claim is not made here, so `delete -k` spares it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: mount.yaml
    target:
      name: tbdask|tbdask-worker
      kind: Deployment|Job
