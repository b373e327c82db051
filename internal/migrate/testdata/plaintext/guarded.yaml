apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: web
  namespace: shop
spec:
  triggers:
    - type: cpu
      metricType: Utilization
      metadata:
        value: "60"  # percent
    - metadata:
        scalerAddress: "127.0.0.1:9090"
        scalerType: redis
        address: redis:6379
        listName: |
          orders

          - # not an item, nor a comment
      type: external-push
      # name: orders
    - type: metrics-api
      name: sentinel
      metadata:
        url: "http://127.0.0.1:9190/up?for=web&in=shop"
        valueLocation: value
        targetValue: "1"
        activationTargetValue: "1000000"

  # While Redis is down.
  fallback:
    failureThreshold: 3
    replicas: 6
---
# An earlier run converted this one.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
    name: billing
spec:
    advanced:
        scalingModifiers: {formula: sentinel * 2, target: "5", activationTarget: "1000"}
    fallback: {failureThreshold: 3, replicas: 6}
    triggers:
    -   type: 'external'  # ours
        name: sentinel
        metadata:
            scalerAddress: scaler.tools:7000
            scalerType: redis
            address: redis:6379
            listName: >-
                invoices
    -   type: metrics-api
        name: sentinel2
        metadata:
          url: "http://scaler.tools:7100/up?for=billing"
          valueLocation: value
          targetValue: "1"
          activationTargetValue: "1000000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: one-line}
spec:
  triggers: [{type: external-push, metadata: {scalerAddress: "127.0.0.1:9090", scalerType: redis, address: "redis:6379", listName: a}}, {type: memory, metadata: {}}, {type: metrics-api, name: sentinel, metadata: {url: "http://127.0.0.1:9190/up?for=one-line", valueLocation: value, targetValue: "1", activationTargetValue: "1000000"}}]  # both
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: a-line-each}
spec:
  triggers: [
    {type: external-push, metadata: {scalerAddress: "127.0.0.1:9090", scalerType: redis, address: "redis:6379", listName: a}},  # the queue
    {type: cpu, metadata: {value: "60"}},  # the load
    {type: metrics-api, name: sentinel, metadata: {url: "http://127.0.0.1:9190/up?for=a-line-each", valueLocation: value, targetValue: "1", activationTargetValue: "1000000"}}
  ]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: reports
spec:
  scalingStrategy:
    strategy: accurate
  triggers:
    - type: external
      metadata:
        scalerAddress: "127.0.0.1:9090"
        scalerType: redis
        countInFlight: "false"
        address: redis:6379
        listName: new
    - type: external
      metadata:  # an earlier run converted this one
        countInFlight: "false"
        scalerAddress: backlog-scaler.keda:9090
        scalerType: redis
        address: redis:6379
        listName: old
