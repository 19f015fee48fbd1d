apiVersion: apps/v1
kind: Deployment
metadata:
  name: tbdask-worker
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: main
          args:
            - dask
            - worker
            - --nthreads=1
            - --memory-limit=$(MEMORY_LIMIT) # or Dask would divide it by the node's cores
            - --host=$(POD_IP)
            - --dashboard-address=$(POD_IP):8788
            - --no-dashboard
          env:
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: { resource: limits.memory }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            # As for local workers: one thread whatever the library, and freed memory kept for the next tile.
            - { name: OMP_NUM_THREADS, value: "1" }
            - { name: OPENBLAS_NUM_THREADS, value: "1" }
            - { name: MKL_NUM_THREADS, value: "1" }
            - { name: VECLIB_MAXIMUM_THREADS, value: "1" }
            - { name: MALLOC_ARENA_MAX, value: "1" }
            - { name: MALLOC_MMAP_THRESHOLD_, value: "33554432" }
            - { name: MALLOC_TRIM_THRESHOLD_, value: "134217728" }
            - { name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED, value: "False" }
            - { name: DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL, value: 1s }
            - { name: DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL, value: 5s }
            - { name: DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL, value: 500ms }
            - { name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False" }
          ports:
            - { name: http, containerPort: 8788 }
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 2560Mi } # for very large scans
