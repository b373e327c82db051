# One replica for each 100 entries that a group has not read or not acknowledged.
# In a cluster, streams with one {hash tag} share a blocking read.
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
        scalerType: redis-cluster-streams
        addresses: redis-0.redis:6379, redis-1.redis:6379, redis-2.redis:6379
        tls: enable
        username: scaler
        passwordFromEnv: REDIS_PASSWORD
        stream: "{shop}orders"
        consumerGroup: billing
        lagCount: "100"
