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
            # With one thread, a worker that pauses has no task left to end and free its memory.
            - { name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False" }
            # As for local workers: one thread whatever the library, and freed memory kept for the next tile.
            - { name: OMP_NUM_THREADS, value: "1" }
            - { name: OPENBLAS_NUM_THREADS, value: "1" }
            - { name: MKL_NUM_THREADS, value: "1" }
            - { name: VECLIB_MAXIMUM_THREADS, value: "1" }
            - { name: MALLOC_ARENA_MAX, value: "1" }
            - { name: MALLOC_MMAP_THRESHOLD_, value: "33554432" }
            - { name: MALLOC_TRIM_THRESHOLD_, value: "134217728" }
          ports:
            - { name: http, containerPort: 8788 }
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 2560Mi } # for very large scans
