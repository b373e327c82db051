apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: order-worker
spec:
  scaleTargetRef:
    name: order-worker
  maxReplicaCount: 50
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: azure-servicebus
        queueName: orders
        messageCount: "5"
        connectionFromEnv: SERVICEBUS_CONNECTION_STRING
