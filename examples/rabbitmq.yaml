# One replica for each 20 messages that are ready or unacknowledged.
# RABBITMQ_URL is the management API's: http://user:password@rabbitmq:15672/vhost
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: order-worker
spec:
  scaleTargetRef:
    name: order-worker
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: rabbitmq
        hostFromEnv: RABBITMQ_URL
        queueName: orders
        value: "20"
