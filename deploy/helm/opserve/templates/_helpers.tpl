{{/* Leaves room for a suffix within a Service's 63 characters. */}}
{{- define "opserve.name" -}}
{{- ternary .Release.Name (printf "%s-opserve" .Release.Name) (contains "opserve" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "opserve.selector" -}}
app.kubernetes.io/name: opserve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "opserve.labels" -}}
{{ include "opserve.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "opserve.args" -}}
{{- if and .Values.tls.requireClientCertificate (not .Values.tls.secret) -}}
{{- fail "tls.requireClientCertificate needs tls.secret" -}}
{{- end -}}
{{- if not (or .Values.auth.tokenSecret .Values.tls.requireClientCertificate .Values.auth.allowUnauthenticated) -}}
{{- fail "set auth.tokenSecret or tls.requireClientCertificate, or else auth.allowUnauthenticated" -}}
{{- end -}}
- --backend={{ ternary "cuda" "cpu" .Values.gpu.enabled }}
- --http-port=8000
- --grpc-port=8001
- --metrics-port=8002
- --log-format=json
- --drain-delay={{ int .Values.drainSeconds }}
- --exit-timeout-secs={{ int .Values.exitTimeoutSeconds }}
{{- with int .Values.maxConnectionAgeSeconds }}
- --max-connection-age={{ . }}
{{- end }}
{{- if .Values.models.volume }}
- --model-repository=/models
- --model-control-mode={{ .Values.models.controlMode }}
{{- end }}
{{- if .Values.auth.tokenSecret }}
- --token-file=/run/opserve/auth/tokens
{{- end }}
{{- if .Values.auth.allowUnauthenticated }}
- --allow-unauthenticated
{{- end }}
{{- if .Values.tls.secret }}
- --tls-cert=/run/opserve/tls/tls.crt
- --tls-key=/run/opserve/tls/tls.key
{{- end }}
{{- if .Values.tls.requireClientCertificate }}
- --tls-client-ca=/run/opserve/tls/ca.crt
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
