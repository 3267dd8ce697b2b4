{{- $values := .Values }}
{{- $scheme := empty $values.tls.secret | ternary "HTTP" "HTTPS" }}
{{- $secrets := list $values.store.secret $values.witness.secret $values.token.secret $values.adminToken.secret }}
{{- $secrets = concat $secrets (list $values.tls.secret $values.metrics.token.secret) ($values.extraSecrets | default list) | compact | uniq }}
{{- if and $values.metrics.token.secret (not $values.token.secret) (not (contains "clients" $values.config)) }}
{{- fail "metrics.token would be the only token, and no caller could take an ID; set token.secret too" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nivis.metadata" . | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "nivis.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "nivis.selector" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # Some settings need a restart, so a new configuration replaces the pods one by one.
        checksum/config: {{ include "nivis.config" . | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set variables that begin with NIVIS_ for a Service of that name.
      enableServiceLinks: false
      # The rest is for giving back the worker ids.
      terminationGracePeriodSeconds: {{ add $values.drainSeconds.delay $values.drainSeconds.timeout 25 }}
      {{- range $key, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nivis.selector" . | nindent 14 }}
      containers:
        - name: nivis
          image: "{{ required "set image.repository to where you pushed the image" $values.image.repository }}:{{ $values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: [serve]
          ports:
            - { name: http, containerPort: 8080 }
            {{- if $values.resp.enabled }}
            - { name: resp, containerPort: 6380 }
            {{- end }}
          # Variables rather than flags, so that commands run by `kubectl exec` have the same settings.
          env:
            - { name: NIVIS_CONFIG, value: /etc/nivis/nivis.toml }
            - { name: NIVIS_HTTP, value: "0.0.0.0:8080" }
            {{- if $values.resp.enabled }}
            - { name: NIVIS_RESP, value: "0.0.0.0:6380" }
            {{- end }}
            - { name: NIVIS_START, value: {{ $values.start }} }
            - { name: NIVIS_DRAIN_DELAY, value: {{ int $values.drainSeconds.delay }}s }
            - { name: NIVIS_DRAIN_TIMEOUT, value: {{ int $values.drainSeconds.timeout }}s }
            {{- if $values.token.secret }}
            - { name: NIVIS_TOKEN_FILE, value: {{ include "nivis.file" $values.token }} }
            {{- end }}
            {{- if $values.adminToken.secret }}
            - { name: NIVIS_ADMIN_TOKEN_FILE, value: {{ include "nivis.file" $values.adminToken }} }
            {{- end }}
            {{- with $values.tls.secret }}
            - { name: NIVIS_TLS_CERT_FILE, value: {{ include "nivis.file" (dict "secret" . "key" "tls.crt") }} }
            - { name: NIVIS_TLS_KEY_FILE, value: {{ include "nivis.file" (dict "secret" . "key" "tls.key") }} }
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # Whole folders, since Kubernetes never updates a file that is mounted by subPath.
          volumeMounts:
            - { name: config, mountPath: /etc/nivis, readOnly: true }
            {{- range $index, $secret := $secrets }}
            - { name: secret-{{ $index }}, mountPath: /secrets/{{ $secret }}, readOnly: true }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 1
            failureThreshold: {{ int $values.startupSeconds }}
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 10
            timeoutSeconds: 2
            failureThreshold: 6
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: {{ include "nivis.name" . }} }
        {{- range $index, $secret := $secrets }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $secret }}, defaultMode: 0440 }
        {{- end }}
