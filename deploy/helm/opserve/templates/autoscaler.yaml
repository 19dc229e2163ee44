{{- if .Values.autoscaler.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "opserve.name" . }}
  minReplicas: {{ int .Values.autoscaler.minReplicas }}
  maxReplicas: {{ int .Values.autoscaler.maxReplicas }}
  metrics: {{- toYaml .Values.autoscaler.metrics | nindent 4 }}
  behavior:
    # A pod is slow to come back, so let them go slowly.
    scaleDown:
      policies:
        - {type: Percent, value: 10, periodSeconds: 60}
{{- end }}
