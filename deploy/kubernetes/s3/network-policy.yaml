apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tbdask-s3
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tbdask
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [run, worker] }
  policyTypes: [Egress]
  egress:
    - ports: # to any host, as S3 has no fixed addresses. Change the port if your endpoint has another
        - { protocol: TCP, port: 443 }
