# One replica for each 10 jobs. Running jobs count, so that they keep their workers.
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
        scalerType: mysql
        host: mysql.data
        dbName: app
        username: scaler
        passwordFromEnv: MYSQL_PASSWORD
        query: SELECT count(*) FROM jobs WHERE state IN ('waiting', 'running')
        queryValue: "10"
