# What all pods share: the image, the certificates, and what restricted Pod Security asks for.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: # with no fsGroup, which would change the group of every file on a shared volume
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: main
          image: tbdask
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          env:
            - name: DASK_SCHEDULER_ADDRESS # where this is missing, the operator puts in a tcp:// address
              value: tls://tbdask-scheduler:8786
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tls
          secret:
            secretName: tbdask-tls
        - name: tmp
          emptyDir: {}
