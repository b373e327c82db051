# As many replicas as keep up with arrivals and clear any backlog within a minute,
# but never more than the database behind them can take.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  maxReplicaCount: 64
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: kafka
        bootstrapServers: kafka:9092
        consumerGroup: billing
        topic: orders
        targetDrainTime: 60s
        maxDrainRate: "2000"
