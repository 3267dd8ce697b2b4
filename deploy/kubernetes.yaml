# Three identical pods. Push an image built from deploy/Dockerfile, name it below, and create the secret:
#   kubectl create secret generic nivis --from-literal=NIVIS_STORE='mysql://…' \
#     --from-literal=NIVIS_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=NIVIS_ADMIN_TOKEN="$(openssl rand -hex 32)"
# The store must be one that all pods share, so not SQLite.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nivis
  labels: { app.kubernetes.io/name: nivis }
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: nivis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nivis }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Long enough for the drain delay (5 s), the drain timeout (10 s) and giving back the worker ids.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: nivis }
      containers:
        - name: nivis
          image: registry.example.com/nivis:0.1.0
          ports:
            - { name: http, containerPort: 8080 }
          envFrom:
            - secretRef: { name: nivis }
          env:
            # Claim a worker id before the pod is ready, so that it can issue through a store outage.
            - { name: NIVIS_PRELOAD, value: snowflake }
            # After SIGTERM, keep serving until the Service has stopped sending requests.
            - { name: NIVIS_DRAIN_DELAY, value: 5s }
          # If no worker id is free, a starting pod may wait a whole window (60 s) for one.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 2
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: nivis
  labels: { app.kubernetes.io/name: nivis }
spec:
  selector: { app.kubernetes.io/name: nivis }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nivis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nivis }
