# The operator has no certificate, so it asks over HTTP how many workers are wanted, and which to retire.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tbdask-scheduler
spec:
  template:
    spec:
      containers:
        - name: main
          env:
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health", "distributed.http.scheduler.api"]'
            # A run submits only about one scan for each worker. With Dask's 5 s, that would never call for more.
            - { name: DASK_DISTRIBUTED__ADAPTIVE__TARGET_DURATION, value: 500ms }
---
apiVersion: v1
kind: Service
metadata:
  name: tbdask-scheduler
spec:
  ports:
    - { name: http-dashboard, port: 8787, targetPort: http }
