# Celery's default queue, at all priorities, with the tasks that workers hold.
# Set task_acks_late, or Redis does not know of a task while it runs.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: celery-worker
spec:
  scaleTargetRef:
    name: celery-worker
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: redis-sentinel
        addresses: sentinel-0.redis:26379, sentinel-1.redis:26379, sentinel-2.redis:26379
        sentinelMaster: main
        passwordFromEnv: REDIS_PASSWORD
        queueFormat: celery
        listName: celery
        listLength: "16"
