{{- $sqlite := eq .Values.store "sqlite" }}
{{- if not (has .Values.store (list "sqlite" "postgres")) }}
{{- fail "store must be sqlite or postgres" }}
{{- else if and $sqlite (gt (int .Values.replicas) 1) }}
{{- fail "only one daemon can open a SQLite store: set store=postgres for more replicas" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shapewatch.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ ternary "Recreate" "RollingUpdate" $sqlite }}
  selector:
    matchLabels:
      {{- include "shapewatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shapewatch.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shapewatch
          image: {{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - serve
            - --listen=0.0.0.0:7433
            - --data=/var/lib/shapewatch/store
          envFrom: [{secretRef: {name: {{ .Values.secret | quote }}}}]
          {{- if not $sqlite }}
          # Named again, so that a Secret without it is an error that says so.
          env:
            - name: SHAPEWATCH_DATABASE
              valueFrom: {secretKeyRef: {name: {{ .Values.secret | quote }}, key: SHAPEWATCH_DATABASE}}
          {{- end }}
          ports: [{name: http, containerPort: 7433}]
          # /health fails while the store is away, which no restart would mend. So it decides
          # only whether a pod is sent calls, and whether a rollout goes on.
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe: {tcpSocket: {port: http}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shapewatch, readOnly: true}
            - {name: data, mountPath: /var/lib/shapewatch}
      volumes:
        - name: config
          configMap:
            name: {{ include "shapewatch.name" . }}
            items:
              - {key: shapewatch.yaml, path: shapewatch.yaml}
              {{- range $folder, $files := pick .Values "probes" "alerts" "baselines" }}
              {{- range $name, $_ := $files }}
              {{- $path := printf "%s/%s" $folder $name }}
              - {key: {{ include "shapewatch.key" $path }}, path: {{ printf "%s.yaml" $path | quote }}}
              {{- end }}
              {{- end }}
        - name: data
        {{- if $sqlite }}
          persistentVolumeClaim: {claimName: {{ include "shapewatch.name" . }}}
        {{- else }}
          # Holds only the history of trials.
          emptyDir: {}
        {{- end }}
