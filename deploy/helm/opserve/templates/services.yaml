# One address, for REST and for gRPC callers that know only one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "opserve.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
---
# Resolves to every ready pod, so that clients can balance, and keep a session on its pod.
# Metrics need no token, so only this Service has them: it is never exposed.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "opserve.name" . }}-replicas
  labels:
    {{- include "opserve.labels" . | nindent 4 }}
    app.kubernetes.io/component: replicas
spec:
  clusterIP: None
  selector: {{- include "opserve.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
