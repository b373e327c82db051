# Not headless: KEDA's one connection then stays on one replica, and each broker is sampled once.
apiVersion: v1
kind: Service
metadata:
  {{- include "backlog-scaler.metadata" . | nindent 2 }}
spec:
  type: ClusterIP
  {{- if include "backlog-scaler.hasSidecars" . }}
  # A sidecar that crashes makes its pod unready, which would otherwise cut off every trigger.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "backlog-scaler.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 9090
      targetPort: grpc
      # Stops a service mesh from parsing the port, and from spreading its calls.
      appProtocol: tcp
    - name: sentinel
      port: 9190
      targetPort: sentinel
      appProtocol: tcp
    - name: metrics
      port: 9091
      targetPort: admin
      appProtocol: http
