# Three identical pods with TLS and tokens, for clusters without Helm; deploy/helm has more choices.
# Push the image, name it below, and create the Secrets:
#   kubectl create secret generic nivis --from-literal=NIVIS_STORE='mysql://…' \
#     --from-literal=NIVIS_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=NIVIS_ADMIN_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=METRICS_TOKEN="$(openssl rand -hex 32)"
#   kubectl create secret tls nivis-tls --cert=tls.crt --key=tls.key
# The store must be one that all pods share, so not SQLite. Prometheus scrapes each pod with
# METRICS_TOKEN, as in deploy/prometheus.yml. Pods take up a changed token or certificate by
# themselves. After a change to nivis.toml, run `kubectl rollout restart deployment nivis`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nivis
  labels: { app.kubernetes.io/name: nivis }
data:
  nivis.toml: |
    store_file = "/secrets/nivis/NIVIS_STORE"

    [server]
    token_file = "/secrets/nivis/NIVIS_TOKEN"
    admin_token_file = "/secrets/nivis/NIVIS_ADMIN_TOKEN"
    tls_cert_file = "/secrets/nivis-tls/tls.crt"
    tls_key_file = "/secrets/nivis-tls/tls.key"
    # After SIGTERM, keep serving until the Service has stopped sending requests.
    drain_delay = "5s"
    # A generator that cannot start halts a rollout at its first pod.
    start = "all"

    [clients.prometheus]
    token_file = "/secrets/nivis/METRICS_TOKEN"
    may = ["status"]

    # A generator that is named here has its worker id before the pod is ready.
    [generators.snowflake]
---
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
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: nivis }
      containers:
        - name: nivis
          image: registry.example.com/nivis:0.1.1
          ports:
            - { name: http, containerPort: 8080 }
          env:
            - { name: NIVIS_CONFIG, value: /etc/nivis/nivis.toml }
          # Whole folders, since Kubernetes never updates a file that is mounted by subPath.
          volumeMounts:
            - { name: config, mountPath: /etc/nivis, readOnly: true }
            - { name: secrets, mountPath: /secrets/nivis, readOnly: true }
            - { name: tls, mountPath: /secrets/nivis-tls, readOnly: true }
          # If no worker id is free, a starting pod may wait a whole window (60 s) for one.
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: HTTPS }
            periodSeconds: 1
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: HTTPS }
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
      volumes:
        - { name: config, configMap: { name: nivis } }
        - { name: secrets, secret: { secretName: nivis, defaultMode: 0440 } }
        - { name: tls, secret: { secretName: nivis-tls, defaultMode: 0440 } }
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
