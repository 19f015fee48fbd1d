# A scheduler, its workers and one run. ../cohort adds the image, the storage and what to run on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - scheduler.yaml
  - workers.yaml
  - job.yaml
  - network-policy.yaml

labels:
  - pairs:
      app.kubernetes.io/name: tbdask
    includeSelectors: true

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment|Job
  - path: servers.yaml
    target:
      kind: Deployment

replacements:
  - source:
      kind: Job
      fieldPath: spec.template.spec.containers.[name=main].securityContext
    targets:
      - select:
          kind: Job
        fieldPaths:
          - spec.template.spec.initContainers.[name=wait-for-scheduler].securityContext
        options:
          create: true
