apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: emails
spec:
  scaleTargetRef:
    name: emails
  triggers:
    - type: external-push
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: rq
        host: 127.0.0.1 # in a cluster, Redis's Service
        queue: emails
        threshold: "5"
