# Prometheus alert rules. For the Prometheus operator, put `groups` under a PrometheusRule's spec.
groups:
  - name: backlog-scaler
    rules:
      - alert: BacklogScalerAbsent
        expr: absent(backlog_scaler_connections)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No backlog-scaler replica is being scraped.
          description: If none is running, messages wake and scale nothing. Fallback applies, and replicas hold against a cpu or memory trigger, only where the object has a sentinel trigger.
      - alert: BacklogScalerPushLost
        expr: sum(backlog_scaler_flagged_triggers{flag="no_stream"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some external-push triggers have no stream, so only polls wake their workloads.
          description: After new certificates, restart KEDA's operator. Search the status page for no_stream.
      - alert: BacklogScalerMetricDropped
        expr: sum(backlog_scaler_flagged_triggers{flag="no_metric"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Some HPAs lack our metric, so they do not follow their backlog.
          description: KEDA wrote them during an outage. Restart its operator. Search the status page for no_metric.
      - alert: BacklogScalerTriggerFailing
        expr: max by (object_namespace, object, scaler_type) (backlog_scaler_trigger_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.object_namespace }}/{{ $labels.object }} has no backlog figure."
          description: The status page and `backlog-scaler explain` give the reason.
      - alert: BacklogScalerManyTriggersFailing
        expr: |
          sum by (scaler_type) (backlog_scaler_triggers{state="failing"})
            / sum by (scaler_type) (backlog_scaler_triggers) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over half of the {{ $labels.scaler_type }} triggers are failing."
          description: A broker is down, out of reach or refusing logins.
      - alert: BacklogScalerLimitReached
        expr: sum by (limit) (increase(backlog_scaler_limit_refusals_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Triggers are being refused at --{{ $labels.limit }}."
          description: KEDA's log names the namespace. Raise the limit if the load is real.
      - alert: BacklogScalerPluginPanicking
        expr: sum by (scaler_type) (increase(backlog_scaler_samples_total{result="panic"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.scaler_type }} scaler is panicking."
          description: The server's log has the stack.
      - alert: BacklogScalerConfigInvalid
        expr: backlog_scaler_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file has a mistake.
          description: The last good config is in use, but a new replica would not start. The server's log names the mistake.
      - alert: BacklogScalerStateFailing
        expr: backlog_scaler_state_failing == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: What drain-time mode learns is not being stored.
          description: Scaling goes on, but a restart would lose the learned rates. The server's log has the reason.
      - alert: BacklogScalerHotPartition
        expr: max by (object_namespace, object, partition) (backlog_scaler_trigger_hot_partition) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} outruns its consumer in {{ $labels.object_namespace }}/{{ $labels.object }}."
          description: More replicas would not help it. Spread its keys, add partitions, or make the consumer faster.
      - alert: BacklogScalerReadingFromDisk
        expr: max by (object_namespace, object) (backlog_scaler_trigger_disk_lag) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.object_namespace }}/{{ $labels.object }} is behind Kafka's page cache."
          description: Its reads take disk bandwidth from producers. Check its maxReplicaCount and partitions.
      - alert: BacklogScalerCacheSplitDegraded
        expr: backlog_scaler_cache_degraded_triggers > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Some Kafka triggers have fallen back from the agent or the model.
          description: Their lag is still right. The status page gives the reason.
      - alert: BacklogScalerTooSlowForDeadline
        expr: max by (object_namespace, object) (backlog_scaler_trigger_too_slow) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No count of replicas can finish {{ $labels.object_namespace }}/{{ $labels.object }}'s backlog before it is deleted."
          description: Lengthen the topic's retention now. The status page says which limit holds the replicas back.
      - alert: BacklogScalerNearDeletion
        expr: max by (object_namespace, object) (backlog_scaler_trigger_near_deletion) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Retention may soon delete records that {{ $labels.object_namespace }}/{{ $labels.object }} has not read."
          description: Its consumers are stuck, paused or too slow. Lengthen the topic's retention until they have caught up.
      - alert: BacklogScalerRecordsLost
        expr: |
          max by (object_namespace, object) (
            backlog_scaler_trigger_lost_records
              > (min_over_time(backlog_scaler_trigger_lost_records[15m]) and backlog_scaler_trigger_lost_records offset 15m or 0 * backlog_scaler_trigger_lost_records)
          )
        labels: {severity: critical}
        annotations:
          summary: "Records were deleted before {{ $labels.object_namespace }}/{{ $labels.object }} had read them."
          description: A group whose auto.offset.reset is latest also skips the records that survived.
