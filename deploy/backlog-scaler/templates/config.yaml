# A Secret, since a connection may hold a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "backlog-scaler.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
{{- $config := dict "connections" (.Values.connections | default dict) }}
{{- range .Values.plugins }}
{{- $_ := set $config "plugins" (append ($config.plugins | default list) (omit . "sidecar")) }}
{{- end }}
data:
  config.yaml: {{ $config | toYaml | printf "%s\n" | b64enc }}
