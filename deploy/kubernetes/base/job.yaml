apiVersion: batch/v1
kind: Job
metadata:
  name: tbdask
spec:
  # A run that has stopped is started again, and resumes. So is one that could not start, as an outage may still last.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      - action: FailJob # some scans failed, and the rest are done
        onExitCodes: { containerName: main, operator: In, values: [1] }
  template:
    metadata:
      labels:
        app.kubernetes.io/component: run
    spec:
      restartPolicy: Never
      initContainers:
        - name: wait-for-scheduler # whose node may take minutes to start or to pull the image
          image: tbdask
          command: [bash, -c, "until (: </dev/tcp/tbdask-scheduler/8786); do sleep 2; done"]
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 32Mi }
      containers:
        - name: main
          args:
            - tbdask
            - run
            - $(SCANS)
            - --out=$(OUT)
            - --job=/job/job.toml
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - --tls=/tls
          env:
            - name: SCANS
              valueFrom:
                configMapKeyRef: { name: tbdask-job, key: SCANS }
            - name: OUT
              valueFrom:
                configMapKeyRef: { name: tbdask-job, key: OUT }
          volumeMounts:
            - { name: job, mountPath: /job, readOnly: true }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
      volumes:
        - name: job
          configMap:
            name: tbdask-job
