version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Existing callers fix these protocols' names.
  ignore: [proto/grpc, proto/inference]
breaking:
  use: [FILE]
