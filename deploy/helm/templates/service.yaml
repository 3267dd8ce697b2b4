apiVersion: v1
kind: Service
metadata:
  {{- include "nivis.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "nivis.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
    {{- if .Values.resp.enabled }}
    - { name: resp, port: {{ .Values.resp.port }}, targetPort: resp }
    {{- end }}
