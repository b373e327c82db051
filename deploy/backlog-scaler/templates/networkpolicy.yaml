{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "backlog-scaler.selector" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if .Values.networkPolicy.egress }}
    - Egress
    {{- end }}
  ingress:
    - ports:
        - port: 9090
        - port: 9190
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.keda.namespace | quote }}
          podSelector:
            {{- toYaml .Values.keda.podSelector | nindent 12 }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 9091
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
