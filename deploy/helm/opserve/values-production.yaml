# A pool that serves fixed models, and grows with its load.

strategy:
  rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}

resources:
  requests: {cpu: 4, memory: 16Gi}
  limits: {memory: 16Gi}

models:
  volume:
    persistentVolumeClaim: {claimName: models, readOnly: true}

tls:
  secret: opserve-tls

maxConnectionAgeSeconds: 120
extraArgs:
  - --disable-native-api
  - --exit-on-error=true

disruptionBudget: {enabled: true, maxUnavailable: 10%}
autoscaler: {enabled: true, minReplicas: 3, maxReplicas: 100}
serviceMonitor: {enabled: true}
