# One replica on SQLite. docs/deployment.md has the steps, and says how to run several.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shortlist
data:
  shortlist.toml: |
    [training]
    every_minutes = 60

    [server]
    connection_seconds = 30  # a Service picks a pod only when a client connects
---
apiVersion: v1
kind: Service
metadata:
  name: shortlist
spec:
  selector: { app: shortlist }
  ports:
    - { name: grpc, port: 50051, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 8080 }
---
# Reaches a pod that has no model yet, to record the first events and start the first training.
apiVersion: v1
kind: Service
metadata:
  name: shortlist-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: shortlist }
  ports:
    - { name: grpc, port: 50051 }
    - { name: http, port: 8080 }
    - { name: metrics, port: 9100 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shortlist
spec:
  replicas: 1
  serviceName: shortlist-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: shortlist }
  template:
    metadata:
      labels: { app: shortlist }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # A link follows changes to the ConfigMap, which a subPath mount would not.
        - name: link-config
          image: shortlist:local
          command: [ln, -sf, /config/shortlist.toml, /data/shortlist.toml]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      containers:
        - name: shortlist
          image: shortlist:local
          args:
            - serve
            - --host=0.0.0.0
            - --http-port=8080
            - --workers=0
            - --metrics-host=0.0.0.0
            - --metrics-port=9100
          envFrom:
            - secretRef: { name: shortlist-keys }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9100 }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, since the supervisor replaces a dead or stuck worker by itself.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 8
          lifecycle:
            # Calls still arrive for a moment after a pod is taken out of its Service.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext: *confined
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /config, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: shortlist } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
