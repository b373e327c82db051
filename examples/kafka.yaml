# One replica for each 50 records of lag, up to the topic's partitions.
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
        bootstrapServers: kafka:9092
        consumerGroup: billing
        topic: orders
        lagThreshold: "50"
        offsetResetPolicy: earliest
