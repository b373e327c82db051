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
        scalerType: solace-event-queue
        solaceSempBaseURL: https://solace-primary:1943, https://solace-backup:1943
        messageVpn: shop
        queueName: orders
        messageCountTarget: "100"
        username: monitor
        passwordFromEnv: SEMP_PASSWORD
