# Runs the tests that are written in Python, and gives mypy the types of the client's dependencies.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - buf==1.66.0
  - openssl=3.6
  - pip
  - pip:
      - grpcio==1.85.1
      - numpy==2.4.6
      - onnx==1.22.0
      - protobuf==6.33.6  # tritonclient refuses 7.
      - pytest==9.1.1
      - tritonclient[grpc,http]==2.75.0  # Must work in one process with ours.
      - types-grpcio==1.85.0.20261028
      - types-protobuf==6.32.1.20260221
