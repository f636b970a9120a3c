# A worker's gauges vanish while it restarts, and an alert's `for` would then begin again. So each is
# read through `last_over_time(...[6m])`, which outlasts Kubernetes' longest back-off of 5 minutes.
groups:
  - name: streamboost
    rules:
      # `increase` takes a series' first sample as its zero, and sees no restart unless the value
      # falls. It thus misses what a process counts before its first scrape. Here each process has
      # series of its own, told apart by the label `started`, and they count from zero.
      - record: instance:streamboost_counter:last
        expr: |
          label_replace(
            last_over_time({__name__=~"streamboost_(events_(predicted|rejected|evicted|expired|repeated|stale)|labels|odd_timestamps|window_events_dropped|offsets_skipped|snapshot_failures|outputs_dropped|http_requests)_total"}[5m]),
            "counter", "$1", "__name__", "streamboost_(.+)_total"
          ) > 0

      - record: process:streamboost_counter:last
        expr: |
          instance:streamboost_counter:last
          * ignoring (counter, reason, outcome, status, started) group_left (started)
          count_values without () ("started", last_over_time(streamboost_start_time_seconds[5m]))
          or ignoring (started) instance:streamboost_counter:last

      - record: process:streamboost_counter:increase2m
        expr: |
          last_over_time(process:streamboost_counter:last[2m]) - last_over_time(process:streamboost_counter:last[1h] offset 2m)
          or last_over_time(process:streamboost_counter:last[2m])

      - record: process:streamboost_counter:increase5m
        expr: |
          last_over_time(process:streamboost_counter:last[5m]) - last_over_time(process:streamboost_counter:last[1h] offset 5m)
          or last_over_time(process:streamboost_counter:last[5m])

      - record: process:streamboost_counter:increase10m
        expr: |
          last_over_time(process:streamboost_counter:last[10m]) - last_over_time(process:streamboost_counter:last[1h] offset 10m)
          or last_over_time(process:streamboost_counter:last[10m])

      - record: process:streamboost_counter:increase1h
        expr: |
          last_over_time(process:streamboost_counter:last[1h]) - last_over_time(process:streamboost_counter:last[1h] offset 1h)
          or last_over_time(process:streamboost_counter:last[1h])

      # While a partition moves, two workers may report it. Hence `max` before `sum`.
      - record: pipeline_model:streamboost_window_accuracy:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_window_correct[6m])))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_window_scored[6m]))) >= 200)

      - record: pipeline_model:streamboost_fair_window_accuracy:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_fair_window_correct[6m])))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_fair_window_scored[6m]))) >= 200)

      - record: pipeline_model:streamboost_fair_window_rmse:ratio
        expr: |
          sqrt(
            sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_fair_window_squared_error[6m])))
            /
            (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_fair_window_answers[6m]))) >= 200)
          )

      - record: pipeline_model:streamboost_window_coverage:ratio
        expr: |
          sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_window_covered[6m])))
          /
          (sum by (pipeline, model, kind) (max by (pipeline, model, kind, partition) (last_over_time(streamboost_window_intervals[6m]))) >= 200)

      - record: pipeline_topic:streamboost_lag:sum
        expr: sum by (pipeline, topic) (max by (pipeline, topic, partition) (last_over_time(streamboost_lag[6m])))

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

      - alert: StreamboostErrorAboveBaseline
        expr: |
          pipeline_model:streamboost_fair_window_rmse:ratio{kind="model"}
          > on (pipeline) group_left
          1.05 * min by (pipeline) (pipeline_model:streamboost_fair_window_rmse:ratio{kind="baseline"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.model }} has a higher RMSE than a baseline that ignores the features"

      - alert: StreamboostCoverageLow
        # Half as many misses again as intended, and two points for chance. Too few is no fault:
        # an interval that starts at 0 holds every label of 0.
        expr: |
          1 - pipeline_model:streamboost_window_coverage:ratio
          > on (pipeline) group_left
          1.5 * (1 - max by (pipeline) (last_over_time(streamboost_target_coverage[6m]))) + 0.02
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the intervals of {{ $labels.model }} hold far fewer labels than they should"

      - alert: StreamboostLagGrowing
        expr: |
          pipeline_topic:streamboost_lag:sum > 1000
          and deriv(pipeline_topic:streamboost_lag:sum[7m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is falling behind {{ $labels.topic }}; add workers or use cheaper models"

      - alert: StreamboostDeadLetters
        expr: sum by (pipeline, reason) (process:streamboost_counter:increase10m{counter="events_rejected"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} is rejecting records ({{ $labels.reason }}); see its dead-letter topic"

      - alert: StreamboostStaleSnapshot
        expr: max by (pipeline, partition) (last_over_time(streamboost_snapshot_age_seconds[6m])) > 300
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: partition {{ $labels.partition }} has had no snapshot for over 5 minutes"

      - alert: StreamboostSnapshotsFailing
        expr: sum by (pipeline) (process:streamboost_counter:increase2m{counter="snapshot_failures"}) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} cannot use its snapshot store, which may be full or unreachable"

      - alert: StreamboostOrphanLabels
        expr: |
          sum by (pipeline) (process:streamboost_counter:increase10m{counter="labels", outcome="orphan"})
          > 0.01 * sum by (pipeline) (process:streamboost_counter:increase10m{counter="labels"})
          # A label becomes an orphan only after the wait, so this shows the fault far sooner.
          or (
            sum by (pipeline) (max by (pipeline, partition) (delta(streamboost_waiting_labels[1h]))) > 100
            unless sum by (pipeline) (process:streamboost_counter:increase1h{counter="labels", outcome="matched"}) > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} gets labels whose events never come"
          description: Check that events and labels have the same ids, in the field that events.id names.

      - alert: StreamboostLabelsStopped
        expr: max by (pipeline) (last_over_time(streamboost_labels_stopped[6m])) == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: labels that were due have not come; check their producer"

      - alert: StreamboostLateLabels
        expr: |
          sum by (pipeline) (process:streamboost_counter:increase1h{counter="labels", outcome="late"})
          > 5 + 0.05 * sum by (pipeline) (process:streamboost_counter:increase1h{counter="labels", outcome!="elsewhere"})
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} drops labels that come after their events have left; raise max_wait_seconds"

      - alert: StreamboostFlaggedGetNoLabels
        expr: |
          sum by (pipeline, model) (max by (pipeline, partition, model, class) (last_over_time(streamboost_early_flagged_expected[6m])))
          > 20 + 4 * sum by (pipeline, model) (max by (pipeline, partition, model, class) (last_over_time(streamboost_early_flagged_positives[6m])))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: what {{ $labels.model }} flags draws far fewer labels than foretold; if it is stopped, set decision.let_through"

      - alert: StreamboostEventsNotLearned
        expr: |
          sum by (pipeline) (process:streamboost_counter:increase10m{counter=~"events_(repeated|stale)"})
          > 0.5 * sum by (pipeline) (process:streamboost_counter:increase10m{counter="events_predicted"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} does not learn most events: their ids have come before, or their times are older than the wait"

      - alert: StreamboostEventsEvicted
        expr: sum by (pipeline) (process:streamboost_counter:increase10m{counter="events_evicted"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: max_waiting pushes events out unlearned; raise it or shorten max_wait_seconds"

      - alert: StreamboostOddTimestamps
        # A stray one costs nothing.
        expr: |
          sum by (pipeline) (process:streamboost_counter:increase10m{counter="odd_timestamps"})
          > 0.001 * sum by (pipeline) (process:streamboost_counter:increase10m{counter="events_predicted"})
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} gets records whose time is unusable or out of order; check the producers' clocks and units"

      - alert: StreamboostWindowsFull
        expr: sum by (pipeline) (process:streamboost_counter:increase10m{counter="window_events_dropped"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: per-key windows are at their bound, so their features count too few events"

      - alert: StreamboostOnlyOneClass
        # Where few labels come, events that expire show the fault long before 5,000 are learned.
        expr: |
          count by (pipeline) (max by (pipeline, class) (last_over_time(streamboost_lifetime_class_actual[6m])) > 0) == 1
          and (
            sum by (pipeline) (max by (pipeline, partition) (last_over_time(streamboost_lifetime_events[6m]))) >= 5000
            or sum by (pipeline) (process:streamboost_counter:increase1h{counter="events_expired"}) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has only ever learned one class; if silence is a label, set labels.default"

      - alert: StreamboostOutputsDropped
        expr: sum by (pipeline) (process:streamboost_counter:increase10m{counter="outputs_dropped"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has dropped predictions or dead letters that their topic refuses; raise its max.message.bytes"

      - alert: StreamboostSharedModelBehind
        expr: max by (pipeline) (last_over_time(streamboost_shared_lag_seconds[6m])) > 60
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
          sum by (pipeline) (process:streamboost_counter:increase5m{counter="http_requests", status=~"5.."})
          > 0.01 * sum by (pipeline) (process:streamboost_counter:increase5m{counter="http_requests"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: over 1% of the requests to /predict get a server error"

      - alert: StreamboostOffsetsSkipped
        expr: sum by (pipeline) (process:streamboost_counter:increase1h{counter="offsets_skipped"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: retention deleted events before they were learned"

      - alert: StreamboostWorkerNotReady
        # Under any job name, a target is a worker if it has been one in the last day. Down and not
        # ready must give the same labels, or each flip between them would be a new alert.
        expr: |
          streamboost_ready == 0
          or (last_over_time(streamboost_ready[1d]) and on (job, instance) up == 0)
          or on (job, instance) up{job=~".*streamboost.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The worker at {{ $labels.instance }} is down or not ready; its /ready route says why"

      - alert: StreamboostWorkerRestarting
        # A deployment and its undoing are two restarts. Half an hour holds three of the slowest loop.
        expr: changes(streamboost_start_time_seconds[30m]) >= 3
        labels:
          severity: critical
        annotations:
          summary: "The worker at {{ $labels.instance }} keeps restarting; the end of its log says why"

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
        expr: avg by (pipeline, model) (max by (pipeline, model, partition) (last_over_time(streamboost_score_drift[6m]))) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the scores of {{ $labels.model }} are unlike those of these hours on earlier days"

      - alert: StreamboostFeatureMoved
        expr: avg by (pipeline, feature) (max by (pipeline, feature, partition) (last_over_time(streamboost_feature_drift[6m]))) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the feature {{ $labels.feature }} is unlike that of these hours on earlier days"

      - alert: StreamboostNoBetterThanChance
        # Where a class is rare, a model that knows nothing is as accurate as the baselines.
        expr: |
          avg by (pipeline, model, class) (max by (pipeline, model, class, partition) (last_over_time(streamboost_recent_roc_auc[6m]))) < 0.55
          and sum by (pipeline, model, class) (max by (pipeline, model, class, partition) (last_over_time(streamboost_recent_positives{threshold="0"}[6m]))) >= 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.model }} ranks {{ $labels.class }} hardly better than chance"
