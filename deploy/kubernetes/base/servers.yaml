# What the scheduler and the workers share: TLS for every connection, and probes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: main
          env:
            - { name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True" }
            - { name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt }
            - { name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt }
            - { name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key }
            - { name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt }
            - { name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key }
            # HTTP is not authenticated, and Dask's other pages show the names of tasks, which hold those of scans.
            - { name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: '["distributed.http.health"]' }
            - { name: DASK_DISTRIBUTED__WORKER__HTTP__ROUTES, value: '["distributed.http.health"]' }
          readinessProbe:
            httpGet: &health { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe: # five minutes of silence, since a busy process is slow to answer and a restart loses work
            httpGet: *health
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
