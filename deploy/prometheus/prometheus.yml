global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  # The rules rely on this name.
  - job_name: shapewatch
    authorization: {credentials_file: /run/secrets/shapewatch_token}
    static_configs: [{targets: ["shapewatch:7433"]}]
