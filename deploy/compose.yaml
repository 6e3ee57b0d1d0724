# shapewatch with Prometheus, Alertmanager and Grafana, all on loopback. See docs/deploy.md.
name: shapewatch

services:
  shapewatch:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: shapewatch
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Reaps what stdio MCP servers leave behind.
    init: true
    stop_grace_period: 30s
    ports: ["127.0.0.1:7433:7433"]
    # The variables that probes and alerts name.
    env_file: [{path: .env, required: false}]
    environment:
      SHAPEWATCH_TOKEN: ${SHAPEWATCH_TOKEN:?set it in deploy/.env}
      SHAPEWATCH_ADMIN_TOKEN: ${SHAPEWATCH_ADMIN_TOKEN:?set it in deploy/.env}
    volumes:
      - ${SHAPEWATCH_FOLDER:-..}:/etc/shapewatch:ro
      - shapewatch:/var/lib/shapewatch

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [shapewatch_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/shapewatch.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/shapewatch.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/shapewatch.json:ro
      - grafana:/var/lib/grafana

secrets:
  shapewatch_token: {environment: SHAPEWATCH_TOKEN}

volumes:
  shapewatch:
  prometheus:
  alertmanager:
  grafana:
