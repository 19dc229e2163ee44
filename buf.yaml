version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Others define these protocols and file formats.
  ignore: [proto/grpc, proto/inference, proto/mindspore]
breaking:
  use: [FILE]
