{{- define "shapewatch.monitored" }}
  {{- include "shapewatch.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "shapewatch.monitored" . }}
spec:
  # Makes the job `shapewatch`, as the rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "shapewatch.selector" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: {name: {{ .Values.secret | quote }}, key: SHAPEWATCH_TOKEN}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "shapewatch.monitored" $ }}
spec:
  {{- . | nindent 2 }}
{{- end }}
{{- end }}
