# Two stages of different speeds, with the same settings: each gets the replicas that
# its own arrivals need. amqpHost shows a quorum queue's first message at once.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: resize
spec:
  scaleTargetRef:
    name: resize
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: rabbitmq
        hostFromEnv: RABBITMQ_URL
        amqpHost: amqp://rabbitmq.messaging:5672
        queueName: resize
        targetDrainTime: 60s
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: encode
spec:
  scaleTargetRef:
    name: encode
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: rabbitmq
        hostFromEnv: RABBITMQ_URL
        amqpHost: amqp://rabbitmq.messaging:5672
        queueName: encode
        targetDrainTime: 60s
