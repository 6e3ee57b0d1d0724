# For `promtool test rules`: when each alert starts to fire, and that a sound daemon fires none.
rule_files: [../../deploy/prometheus/rules.yaml]

tests:
  - name: a sound fleet is quiet, through an info incident and one lost call
    interval: 1m
    input_series:
      - {series: 'up{job="shapewatch",instance="a"}', values: 1x30}
      - {series: 'shapewatch_healthy{instance="a"}', values: 1x30}
      - {series: 'shapewatch_config_valid{instance="a"}', values: 1x30}
      - {series: 'shapewatch_leader{instance="a"}', values: 1x30}
      - {series: 'shapewatch_leader{instance="b"}', values: 0x30}
      - {series: 'shapewatch_sink_failing{sink="hook"}', values: 0 1 1 0x27}
      - {series: 'shapewatch_open_incidents{severity="info"}', values: 1x30}
      - {series: 'shapewatch_dropped_calls_total{instance="a"}', values: 0 0 1x28}
      - {series: 'shapewatch_rejected_calls_total{instance="a"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each trouble fires after its time
    interval: 1m
    input_series:
      - {series: 'up{job="shapewatch",instance="b"}', values: 0x30}
      - {series: 'shapewatch_healthy{instance="a"}', values: 0x30}
      - {series: 'shapewatch_config_valid{instance="a"}', values: 0x30}
      - {series: 'shapewatch_leader{instance="a"}', values: 0x30}
      - {series: 'shapewatch_sink_failing{sink="hook"}', values: 1x30}
      - {series: 'shapewatch_open_incidents{severity="critical"}', values: 2x30}
      - {series: 'shapewatch_dropped_calls_total{instance="a",by="hook"}', values: 0+5x30}
      - {series: 'shapewatch_rejected_calls_total{instance="a"}', values: 0x30}
    promql_expr_test:
      # 31 evaluations, less those before each alert fired.
      - expr: sum by (alertname, severity) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ShapewatchOpenIncidents",severity="critical"}', value: 31}
          - {labels: '{alertname="ShapewatchDown",severity="critical"}', value: 29}
          - {labels: '{alertname="ShapewatchUnhealthy",severity="critical"}', value: 29}
          - {labels: '{alertname="ShapewatchNoLeader",severity="critical"}', value: 29}
          - {labels: '{alertname="ShapewatchCannotDeliver",severity="critical"}', value: 26}
          - {labels: '{alertname="ShapewatchConfigInvalid",severity="warning"}', value: 21}
          - {labels: '{alertname="ShapewatchLosingCalls",severity="warning"}', value: 15}

  - name: a daemon that is no target at all is down
    interval: 1m
    alert_rule_test:
      - alertname: ShapewatchDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shapewatch, severity: critical}
            exp_annotations:
              summary: shapewatch does not answer
              description: Changes may go unnoticed. Check the process, and the scrape's token.
