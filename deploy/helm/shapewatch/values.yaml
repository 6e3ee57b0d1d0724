image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# A Secret whose keys become the daemon's environment: SHAPEWATCH_TOKEN, SHAPEWATCH_ADMIN_TOKEN,
# SHAPEWATCH_DATABASE for PostgreSQL, and the variables that probes and alerts name.
secret: shapewatch

# `sqlite` is one pod with a volume. `postgres` is any number of pods.
store: sqlite
replicas: 1
volume:
  size: 2Gi
  storageClass: ""

# The contents of shapewatch.yaml. Set `url` to where people reach the dashboard.
config: {}
# The text of each file by its name, without `.yaml`: --set-file probes.inventory=probes/inventory.yaml
probes: {}
alerts: {}
baselines: {}

# For the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}
  # --set-file monitoring.rules=deploy/prometheus/rules.yaml
  rules: ""

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
