apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: indexer
spec:
  scaleTargetRef:
    name: indexer
  maxReplicaCount: 50
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: gcp-pubsub
        subscriptionName: projects/my-project/subscriptions/indexer
        value: "100"
        credentialsFromEnv: GOOGLE_CREDENTIALS_JSON
