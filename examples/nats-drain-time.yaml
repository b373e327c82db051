# As many replicas as keep up with arrivals and clear any backlog within a minute.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: thumbnails
spec:
  scaleTargetRef:
    name: thumbnails
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: nats-jetstream
        natsServers: nats-0.nats:4222, nats-1.nats:4222, nats-2.nats:4222
        tokenFromEnv: NATS_TOKEN
        stream: uploads
        consumer: thumbnails
        targetDrainTime: 60s
