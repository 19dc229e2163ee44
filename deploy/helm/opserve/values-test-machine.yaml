# One GPU that developers and their CI jobs share, each with a token of their own.

# A second pod would wait for the GPU for ever.
strategy: {type: Recreate}
drainSeconds: 0

models:
  volume:
    persistentVolumeClaim: {claimName: models}
  controlMode: explicit

tls:
  secret: opserve-tls

extraArgs:
  - --load-model=*
  - --session-quota=4GiB
