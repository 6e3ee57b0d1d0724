apiVersion: 1
providers:
  - {name: shapewatch, type: file, options: {path: /etc/grafana/dashboards}}
