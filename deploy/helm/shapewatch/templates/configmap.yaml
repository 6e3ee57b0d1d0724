apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shapewatch.metadata" . | nindent 2 }}
data:
  shapewatch.yaml: {{ toYaml .Values.config | quote }}
  {{- range $folder, $files := pick .Values "probes" "alerts" "baselines" }}
  {{- range $name, $text := $files }}
  {{ include "shapewatch.key" (printf "%s/%s" $folder $name) }}: {{ ternary $text (toYaml $text) (kindIs "string" $text) | quote }}
  {{- end }}
  {{- end }}
