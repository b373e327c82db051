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
        address: redis:6379
        listName: |
          orders

          - # not an item, nor a comment
      type: redis
      # name: orders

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
    -   type: 'external-push'  # ours
        name: sentinel
        metadata:
            scalerAddress: scaler.tools:7000
            scalerType: redis
            address: redis:6379
            listName: >-
                invoices
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: one-line}
spec:
  triggers: [{type: redis, metadata: {address: "redis:6379", listName: a}}, {type: memory, metadata: {}}]  # both
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: a-line-each}
spec:
  triggers: [
    {type: redis, metadata: {address: "redis:6379", listName: a}},  # the queue
    {type: cpu, metadata: {value: "60"}}  # the load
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
    - type: redis
      metadata:
        address: redis:6379
        listName: new
    - type: external
      metadata:  # an earlier run converted this one
        scalerAddress: backlog-scaler.keda:9090
        scalerType: redis
        address: redis:6379
        listName: old
