# Point an ingress for the functions' hosts at this one.
apiVersion: v1
kind: Service
metadata:
  name: berth
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-admin
spec:
  clusterIP: None
  # Metrics and the API matter most while the server is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: berth
  ports:
    - {name: admin, port: 8081, targetPort: admin}
