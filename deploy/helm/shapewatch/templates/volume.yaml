{{- if eq .Values.store "sqlite" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "shapewatch.metadata" . | nindent 2 }}
  # A week of baselines outlasts `helm uninstall`.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.volume.size | quote }}}
{{- end }}
