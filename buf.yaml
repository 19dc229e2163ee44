version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Existing callers fix the protocol's names.
  ignore: [proto/inference]
breaking:
  use: [FILE]
