image:
  # Where you pushed the image of deploy/Dockerfile.
  repository: opserve
  # By default the chart's appVersion and "-cuda", or "-cpu" without a GPU. Nodes keep what they
  # have pulled, so give each build a tag of its own.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Ignored with the autoscaler.
replicas: 1
# With GPUs, by default an old pod goes before a new one comes, since none may be spare.
strategy: {}

gpu:
  # A pod gets one GPU, and fails if it cannot use it. Without, it computes on the CPU.
  enabled: true
  resource: nvidia.com/gpu

resources:
  requests: {cpu: 2, memory: 8Gi}
  limits: {memory: 8Gi}

models:
  # Any volume source that holds a model repository, such as
  # {persistentVolumeClaim: {claimName: models}}. Without one, no model is served.
  volume: {}
  # none loads every model at the start. explicit also lets callers load, unload and save, and
  # poll follows the volume.
  controlMode: none

auth:
  # A Secret whose key `tokens` has one token a line.
  tokenSecret: opserve-tokens
  # Needed to go without both tokens and client certificates.
  allowUnauthenticated: false

tls:
  # A Secret with `tls.crt` and `tls.key`. Without one, traffic is plain.
  secret: ""
  # Callers then need a certificate from the authority in that Secret's `ca.crt`.
  requireClientCertificate: false

# How long the models may take to load.
startupSeconds: 600
# After SIGTERM: how long a pod serves on while it leaves its Services, and then what running calls get.
drainSeconds: 15
exitTimeoutSeconds: 30
# Makes callers reconnect, so that new pods get their share. 0 is never.
maxConnectionAgeSeconds: 0
# More flags of opserved.
extraArgs: []

service:
  type: ClusterIP
  annotations: {}

disruptionBudget:
  enabled: false
  maxUnavailable: 1

autoscaler:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # This one needs an adapter that offers Prometheus's metrics as custom metrics.
  metrics:
    - type: Pods
      pods:
        metric: {name: nv_gpu_utilization}
        target: {type: AverageValue, averageValue: 700m}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

podAnnotations: {}
runtimeClassName: ""
nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
