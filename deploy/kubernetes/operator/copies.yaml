# Which part of ../cohort goes where in the DaskJob.
- source: { kind: Job, fieldPath: spec.template }
  targets:
    - select: { kind: DaskJob }
      fieldPaths: [spec.job]
- source: { kind: Deployment, name: tbdask-worker, fieldPath: spec.template }
  targets:
    - select: { kind: DaskJob }
      fieldPaths: [spec.cluster.spec.worker]
- source: { kind: Deployment, name: tbdask-scheduler, fieldPath: spec.template }
  targets:
    - select: { kind: DaskJob }
      fieldPaths: [spec.cluster.spec.scheduler]
- source: { kind: Service, fieldPath: spec }
  targets:
    - select: { kind: DaskJob }
      fieldPaths: [spec.cluster.spec.scheduler.service]
      options: { create: true }
