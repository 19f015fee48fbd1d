apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      securityContext: # who may read the scans and write the results
        runAsUser: 10001
        runAsGroup: 10001
      containers:
        - name: main
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: tbdask-data
