{{- if .Values.tls.enabled }}
# What a trigger's authenticationRef names, so that KEDA calls over mutual TLS. Its
# external scaler and its metrics-api scaler, the sentinel, name the same files differently.
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata:
  name: {{ include "backlog-scaler.name" . }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
spec:
  secretTargetRef:
    {{- range $parameter, $key := dict "caCert" "ca.crt" "tlsClientCert" "tls.crt" "tlsClientKey" "tls.key" "ca" "ca.crt" "cert" "tls.crt" "key" "tls.key" }}
    - parameter: {{ $parameter }}
      name: {{ include "backlog-scaler.clientSecret" $ | quote }}
      key: {{ $key }}
    {{- end }}
{{- end }}
