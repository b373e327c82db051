{{- if .Values.keepState }}
{{- $name := printf "%s-state" (include "backlog-scaler.name" .) }}
{{- /* They have no data here, so an upgrade leaves what the server has written. */}}
{{- range until 8 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "backlog-scaler.labels" $ | nindent 4 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- range until 8 }}
      - {{ $name }}-{{ . }}
      {{- end }}
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "backlog-scaler.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
