# One workload for the billing subscription of every region. A pattern lists
# subscriptions, so the connection string needs the Manage right.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: azure-servicebus
        connectionFromEnv: SERVICEBUS_CONNECTION_STRING
        topicName: orders
        subscriptionName: billing-.*
        useRegex: "true"
        operation: sum
        messageCount: "20"
