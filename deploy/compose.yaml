# One server on one GPU. It needs the image opserve:cuda, and two paths that user 65532 can read:
#   MODELS=/srv/models TOKENS=/srv/tokens docker compose -f deploy/compose.yaml up
name: opserve

services:
  opserve:
    image: opserve:cuda
    command:
      - --backend=cuda
      - --model-repository=/models
      - --token-file=/run/secrets/tokens
    ports:
      # Add TLS before you publish these beyond loopback.
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
      - 127.0.0.1:8002:8002
    volumes:
      - ${MODELS:?name the model repository}:/models:ro
    secrets: [tokens]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # More than --exit-timeout-secs.
    stop_grace_period: 35s
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

secrets:
  tokens:
    file: ${TOKENS:?name a file with one token a line}
