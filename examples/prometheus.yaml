# One replica for each 100 jobs that the application reports as pending.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: job-worker
spec:
  scaleTargetRef:
    name: job-worker
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: prometheus
        serverAddress: http://prometheus.monitoring:9090
        query: sum(jobs_pending{app="billing"})
        threshold: "100"
