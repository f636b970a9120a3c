# For `promtool test rules`. Each alert has a case that fires and one that must not.
rule_files: [../../dashboards/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: below baseline, with a partition that two workers report counted once
    interval: 1m
    input_series:
      - {series: 'streamboost_window_scored{pipeline="p",partition="0",model="weak",kind="model"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="0",model="weak",kind="model"}', values: 600x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="1",model="weak",kind="model",instance="a"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="1",model="weak",kind="model",instance="a"}', values: 900x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="1",model="weak",kind="model",instance="b"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="1",model="weak",kind="model",instance="b"}', values: 900x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="0",model="tied",kind="model"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="0",model="tied",kind="model"}', values: 795x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="0",model="new",kind="model"}', values: 20x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="0",model="new",kind="model"}', values: 2x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="0",model="majority",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="0",model="majority",kind="baseline"}', values: 500x30}
      - {series: 'streamboost_window_scored{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 1000x30}
      - {series: 'streamboost_window_correct{pipeline="p",partition="0",model="last_label",kind="baseline"}', values: 800x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamboostBelowBaseline, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamboostBelowBaseline
        exp_alerts:
          - exp_labels: {pipeline: p, model: weak, kind: model, severity: warning}
            exp_annotations: {summary: "p: weak is less accurate than a baseline that ignores the features"}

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
              summary: p gets labels whose events never came to their partition
              description: >-
                Java and librdkafka producers put the same key in different partitions by default.
                Give events and labels the same key, and set partitioner=murmur2_random in librdkafka.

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
