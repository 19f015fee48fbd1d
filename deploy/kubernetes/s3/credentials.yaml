apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      serviceAccountName: tbdask
      containers:
        - name: main
          envFrom:
            - secretRef:
                name: tbdask-s3
