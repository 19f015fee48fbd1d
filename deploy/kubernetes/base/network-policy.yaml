# The pods reach each other and DNS, and nothing else reaches them. Other policies add to this one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tbdask
spec:
  podSelector: &tbdask
    matchLabels:
      app.kubernetes.io/name: tbdask
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: *tbdask
  egress:
    - to:
        - podSelector: *tbdask
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
