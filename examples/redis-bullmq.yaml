# The BullMQ queue "emails": its waiting, prioritized, active and due jobs.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: email-worker
spec:
  scaleTargetRef:
    name: email-worker
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: redis
        address: redis:6379
        passwordFromEnv: REDIS_PASSWORD
        queueFormat: bullmq
        listName: emails
        listLength: "20"
