# An agent with shapewatch beside it in each pod. The sidecars share one PostgreSQL database, so
# they learn one baseline and send one alert. Needs Kubernetes 1.29, and the Secret in docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent-shapewatch
data:
  shapewatch.yaml: |
    env: production
  on-call.yaml: |
    name: hook
    webhook: {url: "${ALERT_WEBHOOK_URL}"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 3
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      initContainers:
        - name: shapewatch
          image: registry.example.com/shapewatch:0.1.0
          # Starts before the agent and stops after it, so the last calls are counted.
          restartPolicy: Always
          args: [serve, --listen, "0.0.0.0:7433"]
          envFrom: [{secretRef: {name: shapewatch}}]
          ports: [{name: shapewatch, containerPort: 7433}]
          # Its port is open even while the database is away or a file has a mistake. It has no
          # startup or readiness probe on /health, which would then hold up the agent's pod.
          livenessProbe: {tcpSocket: {port: shapewatch}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts: [{name: config, mountPath: /etc/shapewatch, readOnly: true}]
      containers:
        - name: agent
          image: registry.example.com/agent:1.0.0
          env:
            - {name: SHAPEWATCH_URL, value: "http://127.0.0.1:7433"}
            - name: SHAPEWATCH_TOKEN
              valueFrom: {secretKeyRef: {name: shapewatch, key: SHAPEWATCH_TOKEN}}
      volumes:
        - name: config
          configMap:
            name: agent-shapewatch
            items:
              - {key: shapewatch.yaml, path: shapewatch.yaml}
              - {key: on-call.yaml, path: alerts/on-call.yaml}
