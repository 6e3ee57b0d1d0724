{{- define "shapewatch.name" -}}
{{- ternary .Release.Name (printf "%s-shapewatch" .Release.Name) (contains "shapewatch" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "shapewatch.selector" -}}
app.kubernetes.io/name: shapewatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "shapewatch.metadata" -}}
name: {{ include "shapewatch.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "shapewatch.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A ConfigMap's keys cannot hold `/`, nor the `@` of a baseline's file name. */}}
{{- define "shapewatch.key" -}}
{{ regexReplaceAll "[^-._a-zA-Z0-9]" . "." }}.yaml
{{- end }}
