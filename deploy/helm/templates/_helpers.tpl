{{- define "nivis.name" -}}
{{ contains "nivis" .Release.Name | ternary .Release.Name (printf "%s-nivis" .Release.Name) }}
{{- end }}

{{- define "nivis.selector" -}}
app.kubernetes.io/name: nivis
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nivis.metadata" -}}
name: {{ include "nivis.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nivis.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Where the pod finds an entry of a Secret. */}}
{{- define "nivis.file" -}}
"/secrets/{{ .secret }}/{{ .key }}"
{{- end }}

{{- define "nivis.config" -}}
store_file = {{ include "nivis.file" .Values.store }}
{{- with .Values.storeId }}
store_id = {{ quote . }}
{{- end }}
{{- if .Values.witness.secret }}
witness_file = {{ include "nivis.file" .Values.witness }}
{{- end }}

{{ .Values.config }}
{{- if .Values.metrics.token.secret }}

[clients.prometheus]
token_file = {{ include "nivis.file" .Values.metrics.token }}
may = ["status"]
{{- end }}
{{ end }}
