# One replica for each 50 messages that are waiting or unacknowledged.
# NATS_CREDS holds the text of a .creds file.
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
        scalerType: nats-jetstream
        natsServers: nats.nats:4222
        credentialsFromEnv: NATS_CREDS
        stream: orders
        consumer: billing
        lagThreshold: "50"
