# It has no rights in Kubernetes. A cloud role that is bound to it takes the place of keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tbdask
