apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: resizer
spec:
  scaleTargetRef:
    name: resizer
  maxReplicaCount: 50
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: aws-sqs-queue
        queueURL: https://sqs.eu-west-1.amazonaws.com/123456789012/uploads
        awsRegion: eu-west-1
        queueLength: "5"
        awsAccessKeyIDFromEnv: AWS_ACCESS_KEY_ID
        awsSecretAccessKeyFromEnv: AWS_SECRET_ACCESS_KEY
