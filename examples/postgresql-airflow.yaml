# Airflow's Celery workers: queued and running tasks over worker_concurrency.
#
# A running task has left the broker's queue but is still in this count, so a long
# task keeps its worker. When several workers shrink to fewer, Kubernetes chooses
# which to stop: give the pods a terminationGracePeriodSeconds as long as the
# longest task, and Celery finishes its tasks first.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: airflow-worker
spec:
  scaleTargetRef:
    name: airflow-worker
  triggers:
    - type: external
      authenticationRef: {name: backlog-scaler, kind: ClusterTriggerAuthentication}
      metadata:
        scalerAddress: backlog-scaler.keda:9090
        scalerType: postgresql
        # The host in it must be a name that resolves from the scaler's namespace.
        connectionFromEnv: AIRFLOW__DATABASE__SQL_ALCHEMY_CONN
        query: >-
          SELECT count(*) FROM task_instance
          WHERE state IN ('queued', 'running') AND queue = 'default'
        targetQueryValue: "16" # worker_concurrency
