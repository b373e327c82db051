{{- $tls := .Values.tls }}
{{- if ne (empty $tls.serverSecret) (empty $tls.clientSecret) }}
{{- fail "tls.serverSecret and tls.clientSecret go together" }}
{{- end }}

{{- if include "backlog-scaler.issues" . }}
{{- $name := include "backlog-scaler.name" . }}
{{- $hosts := include "backlog-scaler.hosts" . | splitList "," | compact }}
{{- $issuedFor := include "backlog-scaler.issuedFor" . }}
{{- $server := dict "name" (include "backlog-scaler.serverSecret" .) "namespace" .Release.Namespace }}
{{- $client := dict "name" (include "backlog-scaler.clientSecret" .) "namespace" .Values.keda.namespace }}

{{- /* Keep the Secrets that are there, if both were issued for these settings by one CA. */}}
{{- range list $server $client }}
{{- $old := lookup "v1" "Secret" .namespace .name }}
{{- if eq (dig "metadata" "annotations" "backlog-scaler/issued-for" "" $old) $issuedFor }}
{{- $_ := set . "data" $old.data }}
{{- end }}
{{- end }}
{{- if not (and $server.data $client.data (eq (get $server.data "ca.crt") (get $client.data "ca.crt"))) }}
{{- /* The CA's key is stored nowhere, so nobody can issue a third certificate. */}}
{{- $ca := genCA (printf "%s CA" $name) (int $tls.days) }}
{{- $_ := set $server "cert" (genSignedCert $name (list "127.0.0.1") $hosts (int $tls.days) $ca) }}
{{- $_ := set $client "cert" (genSignedCert "keda-operator" nil nil (int $tls.days) $ca) }}
{{- range list $server $client }}
{{- $_ := set . "data" (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc .cert.Cert) "tls.key" (b64enc .cert.Key)) }}
{{- end }}
{{- end }}

{{- range list $server $client }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ .name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "backlog-scaler.labels" $ | nindent 4 }}
  annotations:
    backlog-scaler/issued-for: {{ quote $issuedFor }}
data:
  {{- toYaml .data | nindent 2 }}
{{- end }}
{{- end }}
