# Scans and results on S3. The scheduler touches neither, and gets no credentials.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service-account.yaml
  - network-policy.yaml

patches:
  - path: credentials.yaml
    target:
      name: tbdask|tbdask-worker
      kind: Deployment|Job
