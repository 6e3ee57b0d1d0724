apiVersion: v1
kind: Service
metadata:
  {{- include "shapewatch.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "shapewatch.selector" . | nindent 4 }}
  ports: [{name: http, port: 7433, targetPort: http}]
