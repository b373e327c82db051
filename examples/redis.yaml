# One replica for each 10 items of a list.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: job-worker
spec:
  scaleTargetRef:
    name: job-worker
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: redis
        address: redis:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: jobs
        listLength: "10"
