# Anyone may call functions. The admin port has no TLS here, so it is only for chosen namespaces:
#   kubectl label namespace monitoring berth-admin=allowed
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: berth
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
    - from:
        - namespaceSelector:
            matchLabels:
              berth-admin: allowed
      ports:
        - port: admin
