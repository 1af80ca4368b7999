apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: berth
spec:
  # Without NATS a second one would have other tenants and functions. ../cluster/kubernetes has three.
  replicas: 1
  serviceName: berth-admin
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
    spec:
      # More than shutdown_delay_ms and shutdown_ms together.
      terminationGracePeriodSeconds: 50
      automountServiceAccountToken: false
      # A service's variables would begin with BERTH_, as settings do.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would open the token and the secrets key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: berth
          image: berth
          env:
            - {name: BERTH_CONFIG, value: /etc/berth/production.toml}
            - {name: BERTH_ADMIN, value: "0.0.0.0:8081"}
          envFrom:
            - configMapRef: {name: berth}
            # For BERTH_ADMIN_TOKEN and BERTH_SECRETS_KEY. Without them, both are made in the data folder.
            - secretRef: {name: berth, optional: true}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          # Berth takes its number of workers and the size of its pool from the limits.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "2", memory: 8Gi}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz, which fails for as long as functions are recompiled after an upgrade.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/berth}
            - {name: scratch, mountPath: /dev/shm}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
