# Keeps a consumer group inside its brokers' page cache, and keeps a catch-up
# from starving them. See docs/page-cache.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  maxReplicaCount: 24
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          # The budget can take replicas away only as fast as the HPA lets it.
          stabilizationWindowSeconds: 60
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: kafka
        bootstrapServers: kafka:9092
        consumerGroup: billing
        topic: orders
        offsetResetPolicy: earliest
        lagThreshold: "100000"
        # Each broker's memory, less its heap and about 1Gi. This alone turns the model on.
        pageCacheBytes: 24Gi
        # Optional: the port of the agent beside each broker, for the kernel's own figures.
        pageCacheAgent: "9190"
        evictionMargin: 2m
        maxCatchUpBytesPerSecond: 100Mi
