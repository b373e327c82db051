{{- $name := include "backlog-scaler.name" . }}

{{- define "backlog-scaler.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (eq .namespace "*") }}
metadata:
  name: {{ .role }}
  {{- if ne .namespace "*" }}
  namespace: {{ quote .namespace }}
  {{- end }}
  labels:
    {{- include "backlog-scaler.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "backlog-scaler.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}

{{- if or .Values.watchReplicas (include "backlog-scaler.observed" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-replicas
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
rules:
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
{{- include "backlog-scaler.binding" (dict "root" . "role" (printf "%s-replicas" $name) "namespace" "*") }}
{{- end }}

{{- with .Values.triggerAuthentication.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-credentials
  labels:
    {{- include "backlog-scaler.labels" $ | nindent 4 }}
rules:
  - apiGroups: [keda.sh]
    resources: [triggerauthentications]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
  # A TriggerAuthentication's env, and an observed FromEnv key, are in the workload's pod template.
  - apiGroups: [keda.sh]
    resources: [scaledobjects, scaledjobs]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get]
{{- range . }}
{{- include "backlog-scaler.binding" (dict "root" $ "role" (printf "%s-credentials" $name) "namespace" .) }}
{{- end }}
{{- end }}

{{- with .Values.triggerAuthentication.cluster }}
{{- $objects := list }}
{{- range . }}{{ $objects = concat $objects . }}{{ end }}
{{- if or (hasKey . $name) (has (include "backlog-scaler.clientSecret" $) $objects) (has (printf "%s-ca" $name) $objects) }}
{{- fail "triggerAuthentication.cluster names KEDA's client certificate or its CA, which no trigger may have" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster-authentications
  labels:
    {{- include "backlog-scaler.labels" $ | nindent 4 }}
rules:
  - apiGroups: [keda.sh]
    resources: [clustertriggerauthentications]
    resourceNames: {{ keys . | sortAlpha | toJson }}
    verbs: [get]
{{- include "backlog-scaler.binding" (dict "root" $ "role" (printf "%s-cluster-authentications" $name) "namespace" "*") }}
{{- /* A rule with no names would be for all. */}}
{{- with $objects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster-credentials
  labels:
    {{- include "backlog-scaler.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    resourceNames: {{ uniq . | toJson }}
    verbs: [get]
{{- include "backlog-scaler.binding" (dict "root" $ "role" (printf "%s-cluster-credentials" $name) "namespace" $.Values.keda.namespace) }}
{{- end }}
{{- end }}

{{- if include "backlog-scaler.observed" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-observe
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
rules:
  - apiGroups: [keda.sh]
    resources: [scaledjobs]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
{{- range .Values.observe.namespaces }}
{{- include "backlog-scaler.binding" (dict "root" $ "role" (printf "%s-observe" $name) "namespace" .) }}
{{- end }}
{{- end }}
