{{- $monitor := .Values.metrics.serviceMonitor }}
{{- $token := empty .Values.metrics.token.secret | ternary .Values.token .Values.metrics.token }}
{{- if $monitor.enabled }}
{{- if and (not $token.secret) (regexMatch "(?m)^\\s*\\[?clients\\b" .Values.config) }}
{{- fail "with named clients, a scrape needs a token; set metrics.token.secret" }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nivis.metadata" . | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alerts expect the job to be named nivis.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "nivis.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      scheme: {{ empty .Values.tls.secret | ternary "http" "https" }}
      {{- if $token.secret }}
      authorization:
        credentials: { name: {{ quote $token.secret }}, key: {{ quote $token.key }} }
      {{- end }}
      {{- if .Values.tls.secret }}
      tlsConfig:
        serverName: {{ $monitor.serverName | default (printf "%s.%s.svc" (include "nivis.name" .) .Release.Namespace) | quote }}
        {{- with $monitor.caKey }}
        ca:
          secret: { name: {{ quote $.Values.tls.secret }}, key: {{ quote . }} }
        {{- end }}
      {{- end }}
{{- end }}
