groups:
  # What shapewatch cannot tell you itself.
  - name: shapewatch
    rules:
      - alert: ShapewatchDown
        expr: up{job="shapewatch"} == 0 or absent(up{job="shapewatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'shapewatch does not answer{{ with $labels.instance }} at {{ . }}{{ end }}'
          description: Changes may go unnoticed. Check the process, and the scrape's token.

      - alert: ShapewatchCannotDeliver
        expr: max by (sink) (shapewatch_sink_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: shapewatch cannot deliver alerts to {{ $labels.sink }}
          description: Run `shapewatch status` for the cause.

      - alert: ShapewatchUnhealthy
        expr: shapewatch_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: shapewatch at {{ $labels.instance }} cannot store or judge calls
          description: Check its disk or database.

      - alert: ShapewatchNoLeader
        expr: max(shapewatch_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No shapewatch daemon judges, probes or alerts
          description: Check the database, and that every daemon is scraped.

      - alert: ShapewatchConfigInvalid
        expr: shapewatch_config_valid == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: shapewatch at {{ $labels.instance }} ignores a broken edit
          description: It would not start again. Run `shapewatch check` for the line and the fix.

      - alert: ShapewatchLosingCalls
        expr: >-
          sum by (instance) (rate(shapewatch_dropped_calls_total[5m]))
          + sum by (instance) (rate(shapewatch_rejected_calls_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to shapewatch at {{ $labels.instance }} are dropped or rejected
          description: Run `shapewatch status` for the counts.

  # Remove this group if alerts/ has a sink that reaches the same people.
  - name: shapewatch-incidents
    rules:
      - alert: ShapewatchOpenIncidents
        expr: max by (severity) (shapewatch_open_incidents{severity!="info"}) > 0
        annotations:
          summary: 'Tools with an open {{ $labels.severity }} incident: {{ $value }}'
          description: Run `shapewatch incidents` to see what changed.
