# As many replicas as keep up with arrivals and clear any lag within a minute.
# KAFKA_PASSWORD is a variable of the billing workload.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: kafka
        bootstrapServers: kafka-0.kafka:9093, kafka-1.kafka:9093, kafka-2.kafka:9093
        tls: enable
        sasl: scram_sha512
        username: billing
        passwordFromEnv: KAFKA_PASSWORD
        consumerGroup: billing
        topic: orders
        isolationLevel: read_committed
        targetDrainTime: 60s
