image:
  # Where you pushed the image. It is on no public registry, so this is required.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 3

# The chart makes no Secret. Each `secret` names one that exists, and `key` an entry in it.

# The URL of a store that all pods share, so not SQLite. Required.
store: { secret: nivis, key: store }
# The id that `nivis store info` prints, in quotes. Pods then refuse any other store.
storeId: ""
# The URL of a second store, so that either may lose writes.
witness: { secret: "", key: witness }
# The token of callers. With no secret here and no client in `config`, anyone may take IDs.
token: { secret: nivis, key: token }
adminToken: { secret: "", key: admin-token }
# A Secret of the type kubernetes.io/tls. It turns on TLS for every port.
tls: { secret: "" }
# More Secrets, for `config` and the stores' URLs to name as /secrets/SECRET/KEY.
extraSecrets: []

# The rest of nivis.toml: generators, clients and [server]. The chart's own settings override [server].
config: |
  [generators.snowflake]

# With `all`, a generator that cannot start halts a rollout at its first pod. With `any`, pods serve without it.
start: all

service:
  type: ClusterIP
  port: 8080
  annotations: {}
# The Redis protocol.
resp: { enabled: false, port: 6380 }

metrics:
  # A token that may read state and metrics, and take no ID. The default is `token`.
  token: { secret: "", key: metrics-token }
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
    # With TLS: a name in the certificate. The default is the Service's, NAME.NAMESPACE.svc.
    serverName: ""
    # With TLS: the entry of its Secret that holds the authority. If empty, the system's are trusted.
    caKey: ca.crt

disruptionBudget: { enabled: true, maxUnavailable: 1 }

# A stopping pod accepts requests for `delay`, while the Service drops it, and then gives them `timeout`.
drainSeconds: { delay: 5, timeout: 10 }
# A starting pod may wait a whole window (60 s) for a worker id. Raise this if yours is longer.
startupSeconds: 90

resources:
  requests: { cpu: 250m, memory: 64Mi }
  limits: { memory: 512Mi }

# Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }

env: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
