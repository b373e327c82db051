{{- $tls := .Values.tls }}
{{- if and $tls.enabled (dig "certManager" "enabled" false $tls) }}
{{- if $tls.serverSecret }}
{{- fail "tls.certManager conflicts with tls.serverSecret and tls.clientSecret; keep one" }}
{{- end }}
{{- $name := include "backlog-scaler.name" . }}
{{- $life := printf "%dh" (mul (int $tls.days) 24) }}
{{- $issuer := $tls.certManager.issuerRef }}
{{- if and (ne .Release.Namespace .Values.keda.namespace) (eq (dig "kind" "Issuer" ($issuer | default dict)) "Issuer") }}
{{- fail "tls.certManager: an Issuer signs only in its own namespace, so install in keda.namespace, or name a ClusterIssuer in tls.certManager.issuerRef" }}
{{- end }}

{{- if not $issuer }}
{{- /* A namespaced CA, since any tenant could ask a ClusterIssuer for KEDA's certificate. */}}
{{- $issuer = dict "kind" "Issuer" "name" $name }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-root
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-ca
  duration: {{ mul (int $tls.days) 72 }}h
  # With the same key, a renewed CA still vouches for what it has signed.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "backlog-scaler.serverSecret" . }}
  dnsNames: {{ include "backlog-scaler.hosts" . | splitList "," | toJson }}
  ipAddresses: [127.0.0.1]
  usages: [digital signature, server auth]
  duration: {{ $life }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-client
  namespace: {{ quote .Values.keda.namespace }}
  labels:
    {{- include "backlog-scaler.labels" . | nindent 4 }}
spec:
  secretName: {{ include "backlog-scaler.clientSecret" . }}
  commonName: keda-operator
  usages: [digital signature, client auth]
  duration: {{ $life }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson $issuer }}
{{- end }}
