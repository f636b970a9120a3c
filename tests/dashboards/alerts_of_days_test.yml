# For `promtool test rules`: the alerts that look back a day, in steps long enough to be quick.
rule_files: [../../dashboards/prometheus/alerts.yml]
evaluation_interval: 10m

tests:
  - name: a flag rate that leaps or stops, not one that is ten times as high each night
    interval: 10m
    input_series:
      - {series: 'streamboost_lifetime_predicted{pipeline="nights",partition="0",model="m",class="fraud",threshold="0"}', values: 0+1000x203}
      - {series: 'streamboost_lifetime_flagged{pipeline="nights",partition="0",model="m",class="fraud"}', values: 0+10x23 240+100x35 3840+10x107 4920+100x35}
      - {series: 'streamboost_lifetime_predicted{pipeline="p",partition="0",model="m",class="fraud",threshold="0"}', values: 0+1000x203}
      - {series: 'streamboost_lifetime_flagged{pipeline="p",partition="0",model="m",class="fraud"}', values: 0+10x167 1680+100x35}
      - {series: 'streamboost_lifetime_predicted{pipeline="stopped",partition="0",model="m",class="fraud",threshold="0"}', values: 0+1000x203}
      - {series: 'streamboost_lifetime_flagged{pipeline="stopped",partition="0",model="m",class="fraud"}', values: 0+10x167 1680x35}
    alert_rule_test:
      - {eval_time: 5h, alertname: StreamboostFlagRateJumped, exp_alerts: []}
      - eval_time: 1720m
        alertname: StreamboostFlagRateJumped
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, model: m, class: fraud}
            exp_annotations: {summary: "p: m flags fraud over three times as often as usual, or under a third as often"}
      - eval_time: 30h
        alertname: StreamboostFlagRateJumped
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: p, model: m, class: fraud}
            exp_annotations: {summary: "p: m flags fraud over three times as often as usual, or under a third as often"}
          - exp_labels: {severity: warning, pipeline: stopped, model: m, class: fraud}
            exp_annotations: {summary: "stopped: m flags fraud over three times as often as usual, or under a third as often"}

  - name: a pause of a day, through a restart, and not a shorter one
    interval: 10m
    input_series:
      - {series: 'streamboost_paused{pipeline="p",partition="0"}', values: 1x70 stale 1x80}
      - {series: 'streamboost_paused{pipeline="q",partition="0"}', values: 0x70 1x80}
    alert_rule_test:
      - eval_time: 25h
        alertname: StreamboostLeftPaused
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations: {summary: "p has been paused for a day; `streamboost resume` lets it learn again"}
