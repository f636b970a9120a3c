# For `promtool test rules`. Each alert has a case that fires and one that must not.
rule_files: [../../dashboards/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: below baseline, with a partition that two workers report counted once
    interval: 1m
    input_series:
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="0",model="weak",kind="model"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="0",model="weak",kind="model"}', values: 600x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="1",model="weak",kind="model",instance="a"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="1",model="weak",kind="model",instance="a"}', values: 900x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="1",model="weak",kind="model",instance="b"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="1",model="weak",kind="model",instance="b"}', values: 900x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="0",model="tied",kind="model"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="0",model="tied",kind="model"}', values: 795x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="0",model="new",kind="model"}', values: 20x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="0",model="new",kind="model"}', values: 2x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="0",model="majority",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="0",model="majority",kind="baseline"}', values: 500x30}
      - {series: 'streamboost_fair_window_scored{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 800x30}
      # It flags 5% on purpose, and its likeliest class is as good as the majority's.
      - {series: 'streamboost_window_scored{pipeline="q",partition="0",model="flags",kind="model"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="q",partition="0",model="flags",kind="model"}', values: 950x30}
      - {series: 'streamboost_window_scored{pipeline="q",partition="0",model="majority",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="q",partition="0",model="majority",kind="baseline"}', values: 995x30}
      - {series: 'streamboost_fair_window_scored{pipeline="q",partition="0",model="flags",kind="model"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="q",partition="0",model="flags",kind="model"}', values: 994x30}
      - {series: 'streamboost_fair_window_scored{pipeline="q",partition="0",model="majority",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_fair_window_correct{pipeline="q",partition="0",model="majority",kind="baseline"}', values: 995x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamboostBelowBaseline, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamboostBelowBaseline
        exp_alerts:
          - exp_labels: {pipeline: p, model: weak, kind: model, severity: warning}
            exp_annotations: {summary: "p: weak is less accurate than a baseline that ignores the features"}

  - name: errors above a baseline's and intervals that miss, but not a near tie or a small shortfall
    interval: 1m
    input_series:
      - {series: 'streamboost_target_coverage{pipeline="p",partition="0"}', values: 0.9x30}
      - {series: 'streamboost_fair_window_answers{pipeline="p",partition="0",model="weak",kind="model"}', values: 1000x30}
      - {series: 'streamboost_fair_window_squared_error{pipeline="p",partition="0",model="weak",kind="model"}', values: 9000x30}
      - {series: 'streamboost_window_intervals{pipeline="p",partition="0",model="weak",kind="model"}', values: 1000x30}
      - {series: 'streamboost_window_covered{pipeline="p",partition="0",model="weak",kind="model"}', values: 780x30}
      - {series: 'streamboost_fair_window_answers{pipeline="p",partition="0",model="good",kind="model"}', values: 1000x30}
      - {series: 'streamboost_fair_window_squared_error{pipeline="p",partition="0",model="good",kind="model"}', values: 4100x30}
      - {series: 'streamboost_window_intervals{pipeline="p",partition="0",model="good",kind="model"}', values: 1000x30}
      - {series: 'streamboost_window_covered{pipeline="p",partition="0",model="good",kind="model"}', values: 870x30}
      - {series: 'streamboost_fair_window_answers{pipeline="p",partition="0",model="mean",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_fair_window_squared_error{pipeline="p",partition="0",model="mean",kind="baseline"}', values: 4000x30}
      - {series: 'streamboost_window_intervals{pipeline="p",partition="0",model="mean",kind="baseline"}', values: 0x30}
      - {series: 'streamboost_window_covered{pipeline="p",partition="0",model="mean",kind="baseline"}', values: 0x30}
      - {series: 'streamboost_fair_window_answers{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_fair_window_squared_error{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 8000x30}
      - {series: 'streamboost_window_intervals{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 0x30}
      - {series: 'streamboost_window_covered{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamboostErrorAboveBaseline
        exp_alerts:
          - exp_labels: {pipeline: p, model: weak, kind: model, severity: warning}
            exp_annotations: {summary: "p: weak has a higher RMSE than a baseline that ignores the features"}
      - eval_time: 20m
        alertname: StreamboostCoverageLow
        exp_alerts:
          - exp_labels: {pipeline: p, model: weak, kind: model, severity: warning}
            exp_annotations: {summary: "p: the intervals of weak hold far fewer labels than they should"}

  - name: lag that grows, not a backlog that shrinks or a small one
    interval: 1m
    input_series:
      - {series: 'streamboost_lag{pipeline="p",topic="growing",partition="0"}', values: 1000+500x30}
      - {series: 'streamboost_lag{pipeline="p",topic="shrinking",partition="0"}', values: 900000-9000x30}
      - {series: 'streamboost_lag{pipeline="p",topic="small",partition="0"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamboostLagGrowing
        exp_alerts:
          - exp_labels: {pipeline: p, topic: growing, severity: warning}
            exp_annotations: {summary: p is falling behind growing; add workers or use cheaper models}

  - name: one dead letter, then a restart that is none
    interval: 1m
    input_series:
      - {series: 'streamboost_events_rejected_total{pipeline="p",reason="json"}', values: 0x4 1x15 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamboostDeadLetters
        exp_alerts:
          - exp_labels: {pipeline: p, reason: json, severity: warning}
            exp_annotations: {summary: p is rejecting records (json); see its dead-letter topic}
      - {eval_time: 25m, alertname: StreamboostDeadLetters, exp_alerts: []}

  - name: a store that stays away, not one that fails once
    interval: 1m
    input_series:
      - {series: 'streamboost_snapshot_age_seconds{pipeline="p",partition="0"}', values: 0+60x20}
      - {series: 'streamboost_snapshot_age_seconds{pipeline="q",partition="0"}', values: 4x20}
      - {series: 'streamboost_snapshot_failures_total{pipeline="p"}', values: 0+12x20}
      - {series: 'streamboost_snapshot_failures_total{pipeline="q"}', values: 0x8 1x11}
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamboostStaleSnapshot
        exp_alerts:
          - exp_labels: {pipeline: p, partition: "0", severity: critical}
            exp_annotations: {summary: "p: partition 0 has had no snapshot for over 5 minutes"}
      - eval_time: 10m
        alertname: StreamboostSnapshotsFailing
        exp_alerts:
          - exp_labels: {pipeline: p, severity: critical}
            exp_annotations: {summary: "p cannot use its snapshot store, which may be full or unreachable"}

  - name: many orphans, not a few
    interval: 1m
    input_series:
      - {series: 'streamboost_labels_total{pipeline="p",outcome="orphan"}', values: 0+750x20}
      - {series: 'streamboost_labels_total{pipeline="p",outcome="matched"}', values: 0+250x20}
      - {series: 'streamboost_labels_total{pipeline="q",outcome="orphan"}', values: 0+1x20}
      - {series: 'streamboost_labels_total{pipeline="q",outcome="matched"}', values: 0+999x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamboostOrphanLabels
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: p gets labels whose events never come
              description: Check that events and labels have the same ids, in the field that events.id names.

  - name: events lost to retention
    interval: 1m
    input_series:
      - {series: 'streamboost_offsets_skipped_total{pipeline="p"}', values: 0x5 40x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamboostOffsetsSkipped, exp_alerts: []}
      - eval_time: 10m
        alertname: StreamboostOffsetsSkipped
        exp_alerts:
          - exp_labels: {pipeline: p, severity: critical}
            exp_annotations: {summary: "p: retention deleted events before they were learned"}

  - name: a worker that is down and one that is stuck, not one that is starting
    interval: 1m
    input_series:
      - {series: 'up{job="streamboost",instance="a"}', values: 0x10}
      - {series: 'streamboost_ready{job="streamboost",instance="b",pipeline="p"}', values: 0x10}
      - {series: 'streamboost_ready{job="streamboost",instance="c",pipeline="p"}', values: 0 0 1x8}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamboostWorkerNotReady
        exp_alerts:
          - exp_labels: {job: streamboost, instance: a, severity: critical}
            exp_annotations: {summary: The worker at a is down or not ready; its /ready route says why}
          - exp_labels: {job: streamboost, instance: b, pipeline: p, severity: critical}
            exp_annotations: {summary: The worker at b is down or not ready; its /ready route says why}

  - name: a worker that is down under another job name, not another program
    interval: 1m
    input_series:
      - {series: 'up{job="pods",instance="a"}', values: 1 1 0x10}
      - {series: 'streamboost_ready{job="pods",instance="a",pipeline="p"}', values: 1 1 stale}
      - {series: 'up{job="pods",instance="b"}', values: 1 1 0x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamboostWorkerNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: a, pipeline: p}
            exp_annotations: {summary: "The worker at a is down or not ready; its /ready route says why"}

  - name: three restarts in half an hour, not a deployment and its undoing
    interval: 1m
    input_series:
      - {series: 'streamboost_start_time_seconds{instance="a",pipeline="p"}', values: 1x5 stale 2x5 stale 3x5 stale 4x40}
      - {series: 'streamboost_start_time_seconds{instance="b",pipeline="p"}', values: 1x5 stale 2x5 stale 3x46}
    alert_rule_test:
      - eval_time: 25m
        alertname: StreamboostWorkerRestarting
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pipeline: p}
            exp_annotations: {summary: "The worker at a keeps restarting; the end of its log says why"}
      - {eval_time: 55m, alertname: StreamboostWorkerRestarting, exp_alerts: []}

  - name: a loss before the first scrape, also if the last process had as much or the next has none, and not an old one
    interval: 1m
    input_series:
      - {series: 'streamboost_offsets_skipped_total{pipeline="first"}', values: _x70 40x20}
      - {series: 'streamboost_start_time_seconds{pipeline="first"}', values: _x70 1x20}
      - {series: 'streamboost_offsets_skipped_total{pipeline="again"}', values: 40x90}
      - {series: 'streamboost_start_time_seconds{pipeline="again"}', values: 1x69 2x20}
      - {series: 'streamboost_offsets_skipped_total{pipeline="brief"}', values: 0x69 40 0x19}
      - {series: 'streamboost_start_time_seconds{pipeline="brief"}', values: 1x69 2 3x19}
      - {series: 'streamboost_offsets_skipped_total{pipeline="unreachable for a while"}', values: 40x9 stale _x29 40x50}
      - {series: 'streamboost_start_time_seconds{pipeline="unreachable for a while"}', values: 1x9 stale _x29 1x50}
      - {series: 'streamboost_offsets_skipped_total{pipeline="restarted"}', values: 40x69 0x20}
      - {series: 'streamboost_start_time_seconds{pipeline="restarted"}', values: 1x69 2x20}
    alert_rule_test:
      - eval_time: 80m
        alertname: StreamboostOffsetsSkipped
        exp_alerts:
          - exp_labels: {pipeline: first, severity: critical}
            exp_annotations: {summary: "first: retention deleted events before they were learned"}
          - exp_labels: {pipeline: again, severity: critical}
            exp_annotations: {summary: "again: retention deleted events before they were learned"}
          - exp_labels: {pipeline: brief, severity: critical}
            exp_annotations: {summary: "brief: retention deleted events before they were learned"}

  - name: a stream of repeats, not a short replay or a few stale events
    interval: 1m
    input_series:
      - {series: 'streamboost_events_predicted_total{pipeline="p"}', values: 0+100x50}
      - {series: 'streamboost_events_repeated_total{pipeline="p"}', values: 0+40x50}
      - {series: 'streamboost_events_stale_total{pipeline="p"}', values: 0+40x50}
      - {series: 'streamboost_events_predicted_total{pipeline="q"}', values: 0+100x50}
      - {series: 'streamboost_events_repeated_total{pipeline="q"}', values: 0x39 0+90x10}
      - {series: 'streamboost_events_stale_total{pipeline="q"}', values: 0+5x50}
    alert_rule_test:
      - eval_time: 50m
        alertname: StreamboostEventsNotLearned
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p does not learn most events: their ids have come before, or their times are older than the wait"}

  - name: labels that stop, come late, or do not come for what is flagged
    interval: 1m
    input_series:
      - {series: 'streamboost_labels_stopped{pipeline="p",partition="0"}', values: 0x9 1x30}
      - {series: 'streamboost_labels_stopped{pipeline="q",partition="0"}', values: 0x34 1x5}
      - {series: 'streamboost_labels_total{pipeline="p",outcome="matched"}', values: 0+10x40}
      - {series: 'streamboost_labels_total{pipeline="p",outcome="late"}', values: 0+2x40}
      - {series: 'streamboost_labels_total{pipeline="q",outcome="matched"}', values: 0+100x40}
      - {series: 'streamboost_labels_total{pipeline="q",outcome="late"}', values: 0+2x40}
      - {series: 'streamboost_early_flagged_expected{pipeline="p",partition="0",model="m",class="c"}', values: 90x40}
      - {series: 'streamboost_early_flagged_positives{pipeline="p",partition="0",model="m",class="c"}', values: 4x40}
      - {series: 'streamboost_early_flagged_expected{pipeline="q",partition="0",model="m",class="c"}', values: 90x40}
      - {series: 'streamboost_early_flagged_positives{pipeline="q",partition="0",model="m",class="c"}', values: 50x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: StreamboostLabelsStopped
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: p}
            exp_annotations: {summary: "p: labels that were due have not come; check their producer"}
      - eval_time: 40m
        alertname: StreamboostLateLabels
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p drops labels that come after their events have left; raise max_wait_seconds"}
      - eval_time: 40m
        alertname: StreamboostFlaggedGetNoLabels
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, model: m}
            exp_annotations: {summary: "p: what m flags draws far fewer labels than foretold; if it is stopped, set decision.let_through"}

  - name: counters that have just risen, not those that rose long ago or a stray odd timestamp
    interval: 1m
    input_series:
      - {series: 'streamboost_events_evicted_total{pipeline="p"}', values: 0x14 3x5}
      - {series: 'streamboost_events_evicted_total{pipeline="q"}', values: 0 3x18}
      - {series: 'streamboost_odd_timestamps_total{pipeline="p"}', values: 0x14 3x5}
      - {series: 'streamboost_events_predicted_total{pipeline="p"}', values: 0+100x19}
      - {series: 'streamboost_odd_timestamps_total{pipeline="q"}', values: 0x14 3x5}
      - {series: 'streamboost_events_predicted_total{pipeline="q"}', values: 0+6000x19}
      - {series: 'streamboost_window_events_dropped_total{pipeline="p"}', values: 0x14 3x5}
      - {series: 'streamboost_window_events_dropped_total{pipeline="q"}', values: 0 3x18}
      - {series: 'streamboost_outputs_dropped_total{pipeline="p"}', values: 0x14 3x5}
      - {series: 'streamboost_outputs_dropped_total{pipeline="q"}', values: 0 3x18}
    alert_rule_test:
      - eval_time: 18m
        alertname: StreamboostEventsEvicted
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p: max_waiting pushes events out unlearned; raise it or shorten max_wait_seconds"}
      - eval_time: 18m
        alertname: StreamboostOddTimestamps
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p gets records whose time is unusable or out of order; check the producers' clocks and units"}
      - eval_time: 18m
        alertname: StreamboostWindowsFull
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p: per-key windows are at their bound, so their features count too few events"}
      - eval_time: 18m
        alertname: StreamboostOutputsDropped
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p has dropped predictions or dead letters that their topic refuses; raise its max.message.bytes"}

  - name: one class, not a young pipeline or one whose partitions each have their own
    interval: 1m
    input_series:
      - {series: 'streamboost_lifetime_class_actual{pipeline="p",partition="0",model="majority",class="fine"}', values: 6000x20}
      - {series: 'streamboost_lifetime_class_actual{pipeline="p",partition="0",model="majority",class="fraud"}', values: 0x20}
      - {series: 'streamboost_lifetime_events{pipeline="p",partition="0"}', values: 6000x20}
      - {series: 'streamboost_lifetime_class_actual{pipeline="expiring",partition="0",model="majority",class="fraud"}', values: 9x20}
      - {series: 'streamboost_lifetime_events{pipeline="expiring",partition="0"}', values: 9x20}
      - {series: 'streamboost_events_expired_total{pipeline="expiring"}', values: 0+5x20}
      - {series: 'streamboost_lifetime_class_actual{pipeline="young",partition="0",model="majority",class="fine"}', values: 9x20}
      - {series: 'streamboost_lifetime_events{pipeline="young",partition="0"}', values: 9x20}
      - {series: 'streamboost_lifetime_class_actual{pipeline="q",partition="0",model="majority",class="fine"}', values: 6000x20}
      - {series: 'streamboost_lifetime_class_actual{pipeline="q",partition="1",model="majority",class="fraud"}', values: 3x20}
      - {series: 'streamboost_lifetime_events{pipeline="q",partition="0"}', values: 6000x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: StreamboostOnlyOneClass
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p}
            exp_annotations: {summary: "p has only ever learned one class; if silence is a label, set labels.default"}
          - exp_labels: {severity: warning, pipeline: expiring}
            exp_annotations: {summary: "expiring has only ever learned one class; if silence is a label, set labels.default"}

  - name: drift in most partitions, not in one of many or for a moment
    interval: 1m
    input_series:
      - {series: 'streamboost_score_drift{pipeline="p",partition="0",model="m"}', values: 0.6x20}
      - {series: 'streamboost_score_drift{pipeline="q",partition="0",model="m"}', values: 0x10 0.6x5 0x5}
      - {series: 'streamboost_feature_drift{pipeline="p",partition="0",feature="amount"}', values: 0.6x20}
      - {series: 'streamboost_feature_drift{pipeline="p",partition="0",feature="country"}', values: 0.3x20}
      - {series: 'streamboost_feature_drift{pipeline="p",partition="1",feature="country"}', values: 0.02x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: StreamboostScoresMoved
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, model: m}
            exp_annotations: {summary: "p: the scores of m are unlike those of these hours on earlier days"}
      - eval_time: 16m
        alertname: StreamboostFeatureMoved
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, feature: amount}
            exp_annotations: {summary: "p: the feature amount is unlike that of these hours on earlier days"}

  - name: a ranking by chance, on enough positives to tell
    interval: 1m
    input_series:
      - {series: 'streamboost_recent_roc_auc{pipeline="p",partition="0",model="m",class="fraud"}', values: 0.51x20}
      - {series: 'streamboost_recent_positives{pipeline="p",partition="0",model="m",class="fraud",threshold="0"}', values: 300x20}
      - {series: 'streamboost_recent_roc_auc{pipeline="good",partition="0",model="m",class="fraud"}', values: 0.9x20}
      - {series: 'streamboost_recent_positives{pipeline="good",partition="0",model="m",class="fraud",threshold="0"}', values: 300x20}
      - {series: 'streamboost_recent_roc_auc{pipeline="young",partition="0",model="m",class="fraud"}', values: 0.4x20}
      - {series: 'streamboost_recent_positives{pipeline="young",partition="0",model="m",class="fraud",threshold="0"}', values: 12x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: StreamboostNoBetterThanChance
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, model: m, class: fraud}
            exp_annotations: {summary: "p: m ranks fraud hardly better than chance"}

  - name: a shared model that stays behind, not one that catches up
    interval: 1m
    input_series:
      - {series: 'streamboost_shared_lag_seconds{pipeline="p",instance="a"}', values: 0x15}
      - {series: 'streamboost_shared_lag_seconds{pipeline="p",instance="b"}', values: 90+30x15}
      - {series: 'streamboost_shared_lag_seconds{pipeline="q",instance="c"}', values: 0x8 200x4 0x2}
    alert_rule_test:
      - eval_time: 12m
        alertname: StreamboostSharedModelBehind
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations: {summary: "p: the shared model is over a minute behind; use a cheaper one, or learn fewer events"}

  - name: server errors, not a caller's own
    interval: 1m
    input_series:
      - {series: 'streamboost_http_requests_total{pipeline="p",status="200"}', values: 0+900x15}
      - {series: 'streamboost_http_requests_total{pipeline="p",status="503"}', values: 0+100x15}
      - {series: 'streamboost_http_requests_total{pipeline="q",status="400"}', values: 0+900x15}
      - {series: 'streamboost_http_requests_total{pipeline="q",status="503"}', values: 0+1x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: StreamboostPredictFailing
        exp_alerts:
          - exp_labels: {pipeline: p, severity: critical}
            exp_annotations: {summary: "p: over 1% of the requests to /predict get a server error"}
