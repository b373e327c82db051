{{- define "backlog-scaler.name" -}}
{{- .Values.name | default .Release.Name -}}
{{- end -}}

{{- define "backlog-scaler.selector" -}}
app.kubernetes.io/name: backlog-scaler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "backlog-scaler.labels" -}}
{{ include "backlog-scaler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of an object that has the chart's name, in the release's namespace. */}}
{{- define "backlog-scaler.metadata" -}}
name: {{ include "backlog-scaler.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "backlog-scaler.labels" . | nindent 2 }}
{{- end -}}

{{- define "backlog-scaler.serverSecret" -}}
{{- .Values.tls.serverSecret | default (printf "%s-tls" (include "backlog-scaler.name" .)) -}}
{{- end -}}

{{- define "backlog-scaler.clientSecret" -}}
{{- .Values.tls.clientSecret | default (printf "%s-client-tls" (include "backlog-scaler.name" .)) -}}
{{- end -}}

{{/* The names in the server's certificate. localhost is for explain, through a port-forward. */}}
{{- define "backlog-scaler.hosts" -}}
{{- $name := include "backlog-scaler.name" . -}}
{{- $host := printf "%s.%s" $name .Release.Namespace -}}
{{- list $name $host (printf "%s.svc" $host) (printf "%s.svc.%s" $host .Values.tls.clusterDomain) "localhost" | join "," -}}
{{- end -}}

{{/* The settings whose change has the chart issue new certificates. */}}
{{- define "backlog-scaler.issuedFor" -}}
{{- printf "generation %d of %s" (int .Values.tls.generation) (include "backlog-scaler.hosts" .) -}}
{{- end -}}

{{- define "backlog-scaler.hasSidecars" -}}
{{- range .Values.plugins }}{{ if .sidecar }}true{{ end }}{{ end }}
{{- end }}

{{/* Not empty if the chart itself issues the certificates. */}}
{{- define "backlog-scaler.issues" -}}
{{- if and .Values.tls.enabled (not .Values.tls.serverSecret) (not (dig "certManager" "enabled" false .Values.tls)) }}true{{ end }}
{{- end }}

{{/* The namespaces that are observed, with commas. An upgrade with --reuse-values may lack the value. */}}
{{- define "backlog-scaler.observed" -}}
{{- (.Values.observe | default dict).namespaces | default list | join "," }}
{{- end }}
