# The scheduler's HTTP API has no authentication and can retire workers. From outside, only the operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tbdask-operator
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tbdask
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - { protocol: TCP, port: 8787 }
