apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nivis.metadata" . | nindent 2 }}
data:
  nivis.toml: |
    {{- include "nivis.config" . | nindent 4 }}
