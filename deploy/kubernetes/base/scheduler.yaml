apiVersion: apps/v1
kind: Deployment
metadata:
  name: tbdask-scheduler
spec:
  strategy:
    type: Recreate # two schedulers behind one name would split the workers
  selector:
    matchLabels: &labels
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: main
          args: [dask, scheduler, --protocol=tls, --no-dashboard]
          ports:
            - { name: comm, containerPort: 8786 }
            - { name: http, containerPort: 8787 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: tbdask-scheduler
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/component: scheduler
  ports:
    - { name: tcp-comm, port: 8786, targetPort: comm }
