# One GPU that developers and their CI jobs share, each with a token of their own.

# There is no other pod to move to.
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
