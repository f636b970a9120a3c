groups:
  - name: streamboost
    rules:
      # While a partition moves, two workers may report it. Hence `max` before `sum`.
      - record: pipeline_model:streamboost_window_accuracy:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_window_correct))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_window_scored)) >= 200)

      - record: pipeline_topic:streamboost_lag:sum
        expr: sum by (pipeline, topic) (max by (pipeline, topic, partition) (streamboost_lag))

      - alert: StreamboostBelowBaseline
        # The margin keeps a model that ties with a baseline from firing now and then.
        expr: |
          pipeline_model:streamboost_window_accuracy:ratio{kind="model"}
          < on (pipeline) group_left
          max by (pipeline) (pipeline_model:streamboost_window_accuracy:ratio{kind="baseline"}) - 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.model }} is less accurate than a baseline that ignores the features"

      - alert: StreamboostLagGrowing
        expr: |
          pipeline_topic:streamboost_lag:sum > 1000
          and deriv(pipeline_topic:streamboost_lag:sum[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is falling behind {{ $labels.topic }}; add workers or use cheaper models"

      - alert: StreamboostDeadLetters
        expr: sum by (pipeline, reason) (increase(streamboost_events_rejected_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is rejecting records ({{ $labels.reason }}); see its dead-letter topic"

      - alert: StreamboostStaleSnapshot
        expr: max by (pipeline, partition) (streamboost_snapshot_age_seconds) > 300
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: partition {{ $labels.partition }} has had no snapshot for over 5 minutes"

      - alert: StreamboostSnapshotsFailing
        expr: sum by (pipeline) (increase(streamboost_snapshot_failures_total[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} cannot use its snapshot store, which may be full or unreachable"

      - alert: StreamboostOrphanLabels
        expr: |
          sum by (pipeline) (increase(streamboost_labels_total{outcome="orphan"}[15m]))
          > 0.01 * sum by (pipeline) (increase(streamboost_labels_total[15m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} gets labels whose events never came to their partition"
          description: >-
            Java and librdkafka producers put the same key in different partitions by default.
            Give events and labels the same key, and set partitioner=murmur2_random in librdkafka.

      - alert: StreamboostOffsetsSkipped
        expr: sum by (pipeline) (increase(streamboost_offsets_skipped_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: retention deleted events before they were learned"

      - alert: StreamboostWorkerNotReady
        expr: up{job="streamboost"} == 0 or streamboost_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The worker at {{ $labels.instance }} is down or not ready; its /ready route says why"
