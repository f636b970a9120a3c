groups:
  - name: streamboost
    rules:
      # While a partition moves, two workers may report it. Hence `max` before `sum`.
      - record: pipeline_model:streamboost_window_accuracy:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_window_correct))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_window_scored)) >= 200)

      - record: pipeline_model:streamboost_fair_window_accuracy:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_fair_window_correct))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (streamboost_fair_window_scored)) >= 200)

      - record: pipeline_topic:streamboost_lag:sum
        expr: sum by (pipeline, topic) (max by (pipeline, topic, partition) (streamboost_lag))

      - alert: StreamboostBelowBaseline
        # The fair accuracy is of the likeliest class, so events flagged on purpose cost nothing.
        # The margin keeps a model that ties with a baseline from firing now and then.
        expr: |
          pipeline_model:streamboost_fair_window_accuracy:ratio{kind="model"}
          < on (pipeline) group_left
          max by (pipeline) (pipeline_model:streamboost_fair_window_accuracy:ratio{kind="baseline"}) - 0.01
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

      - alert: StreamboostEventsEvicted
        expr: sum by (pipeline) (increase(streamboost_events_evicted_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: max_waiting pushes events out unlearned; raise it or shorten max_wait_seconds"

      - alert: StreamboostStrandedEvents
        expr: sum by (pipeline) (max by (pipeline, partition) (streamboost_stranded_events)) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: partitions were added while events waited, so their labels may go elsewhere"

      - alert: StreamboostOddTimestamps
        # A stray one costs nothing.
        expr: |
          sum by (pipeline) (increase(streamboost_odd_timestamps_total[10m]))
          > 0.001 * sum by (pipeline) (increase(streamboost_events_predicted_total[10m]))
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} gets records whose time is unusable or out of order; check the producers' clocks and units"

      - alert: StreamboostWindowsFull
        expr: sum by (pipeline) (increase(streamboost_window_events_dropped_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: per-key windows are at their bound, so their features count too few events"

      - alert: StreamboostOnlyOneClass
        # Where few labels come, events that expire show the fault long before 5,000 are learned.
        expr: |
          count by (pipeline) (max by (pipeline, class) (streamboost_lifetime_class_actual) > 0) == 1
          and (
            sum by (pipeline) (max by (pipeline, partition) (streamboost_lifetime_events)) >= 5000
            or sum by (pipeline) (increase(streamboost_events_expired_total[1h])) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has only ever learned one class; if silence is a label, set labels.default"

      - alert: StreamboostOutputsDropped
        expr: sum by (pipeline) (increase(streamboost_outputs_dropped_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has dropped predictions or dead letters that their topic refuses; raise its max.message.bytes"

      - alert: StreamboostSharedModelBehind
        expr: max by (pipeline) (streamboost_shared_lag_seconds) > 60
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the shared model is over a minute behind; use a cheaper one, or learn fewer events"

      - alert: StreamboostLeftPaused
        # The range bridges a worker's restart, which would start the day again.
        expr: max by (pipeline) (max_over_time(streamboost_paused[15m])) == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has been paused for a day; `streamboost resume` lets it learn again"

      - alert: StreamboostPredictFailing
        expr: |
          sum by (pipeline) (increase(streamboost_http_requests_total{status=~"5.."}[5m]))
          > 0.01 * sum by (pipeline) (increase(streamboost_http_requests_total[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: over 1% of the requests to /predict get a server error"

      - alert: StreamboostOffsetsSkipped
        expr: sum by (pipeline) (increase(streamboost_offsets_skipped_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: retention deleted events before they were learned"

      - alert: StreamboostWorkerNotReady
        # Under any job name, a target is a worker if it has been one in the last day.
        expr: |
          streamboost_ready == 0
          or up{job=~".*streamboost.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(streamboost_ready[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The worker at {{ $labels.instance }} is down or not ready; its /ready route says why"

  # These look back a day, and their figures move slowly.
  - name: streamboost-rare-classes
    interval: 1m
    rules:
      - record: pipeline_model_class:streamboost_predicted:delta1h
        expr: sum by (pipeline, model, class) (max by (pipeline, model, class, partition) (delta(streamboost_lifetime_predicted{threshold="0"}[1h])))

      - record: pipeline_model_class:streamboost_flagged:delta1h
        expr: sum by (pipeline, model, class) (max by (pipeline, model, class, partition) (delta(streamboost_lifetime_flagged[1h])))

      # What the last hour would have flagged at two usual rates.
      - record: pipeline_model_class:streamboost_flagged:as_these_hours_yesterday
        expr: |
          pipeline_model_class:streamboost_predicted:delta1h
          * sum_over_time(pipeline_model_class:streamboost_flagged:delta1h[2h] offset 23h)
          / (sum_over_time(pipeline_model_class:streamboost_predicted:delta1h[2h] offset 23h) > 0)

      - record: pipeline_model_class:streamboost_flagged:as_the_day_before
        expr: |
          pipeline_model_class:streamboost_predicted:delta1h
          * sum_over_time(pipeline_model_class:streamboost_flagged:delta1h[1d] offset 1h)
          / (sum_over_time(pipeline_model_class:streamboost_predicted:delta1h[1d] offset 1h) > 0)

      - alert: StreamboostFlagRateJumped
        # A night may flag many times as much as a day, so the rate must be far from both.
        expr: |
          pipeline_model_class:streamboost_flagged:delta1h > 3 * pipeline_model_class:streamboost_flagged:as_these_hours_yesterday + 20
          and pipeline_model_class:streamboost_flagged:delta1h > 3 * pipeline_model_class:streamboost_flagged:as_the_day_before + 20
          or
          3 * pipeline_model_class:streamboost_flagged:delta1h + 20 < pipeline_model_class:streamboost_flagged:as_these_hours_yesterday
          and 3 * pipeline_model_class:streamboost_flagged:delta1h + 20 < pipeline_model_class:streamboost_flagged:as_the_day_before
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.model }} flags {{ $labels.class }} over three times as often as usual, or under a third as often"

      - alert: StreamboostScoresMoved
        # A model that learns moves its scores even on a steady stream. Hence the higher bar.
        expr: avg by (pipeline, model) (max by (pipeline, model, partition) (streamboost_score_drift)) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the scores of {{ $labels.model }} are unlike those of these hours on earlier days"

      - alert: StreamboostFeatureMoved
        expr: avg by (pipeline, feature) (max by (pipeline, feature, partition) (streamboost_feature_drift)) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the feature {{ $labels.feature }} is unlike that of these hours on earlier days"

      - alert: StreamboostNoBetterThanChance
        # Where a class is rare, a model that knows nothing is as accurate as the baselines.
        expr: |
          avg by (pipeline, model, class) (max by (pipeline, model, class, partition) (streamboost_recent_roc_auc)) < 0.55
          and sum by (pipeline, model, class) (max by (pipeline, model, class, partition) (streamboost_recent_positives{threshold="0"})) >= 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.model }} ranks {{ $labels.class }} hardly better than chance"
