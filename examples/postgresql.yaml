# One replica for each 10 jobs. Running jobs count, so that they keep their workers.
# DATABASE_URL is like postgresql://user:password@postgres:5432/app?sslmode=require
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: job-worker
spec:
  scaleTargetRef:
    name: job-worker
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: postgresql
        connectionFromEnv: DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE state IN ('waiting', 'running')
        targetQueryValue: "10"
