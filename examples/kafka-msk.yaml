# Amazon MSK with the workload's own keys. For the server's IAM role, put the
# connection's keys and serverIdentity in a named connection instead.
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
        bootstrapServers: b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com:9098
        tls: enable
        sasl: oauthbearer
        saslTokenProvider: aws_msk_iam
        awsRegion: eu-west-1
        awsAccessKeyIDFromEnv: AWS_ACCESS_KEY_ID
        awsSecretAccessKeyFromEnv: AWS_SECRET_ACCESS_KEY
        consumerGroup: billing
        topic: orders
