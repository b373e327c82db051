# An HTTP service scaled on requests in flight, as Knative does: 70 to a replica,
# averaged over a minute, and over a few seconds to meet a burst.
#
# To wake from zero, the gauge must come from a gateway that stays up, and that
# holds requests until a pod is ready. The service's own pods report nothing when
# there are none, and a gateway that answers 503 at once has nothing in flight. The
# first request waits for a scrape, KEDA's poll and the pod's start. Without such
# a gateway, set minReplicaCount to 1.
#
# Replace gateway_requests_in_flight with your gateway's gauge, scraped every 5 s or sooner.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop
spec:
  scaleTargetRef:
    name: shop
  minReplicaCount: 0
  pollingInterval: 5
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      name: stable
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: prometheus
        serverAddress: http://prometheus.monitoring:9090
        query: sum(avg_over_time(gateway_requests_in_flight{service="shop"}[1m]))
        threshold: "70"
    # The HPA takes the larger of the two, so this one leads only when the load doubles.
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      name: burst
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: prometheus
        serverAddress: http://prometheus.monitoring:9090
        query: sum(avg_over_time(gateway_requests_in_flight{service="shop"}[10s]))
        threshold: "140"
