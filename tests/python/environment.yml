# Runs the Python client's tests, and gives mypy the types of its dependencies.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pip
  - pip:
      - grpcio==1.85.1
      - numpy==2.4.6
      - protobuf==6.33.6  # tritonclient refuses 7.
      - pytest==9.1.1
      - tritonclient[grpc]==2.75.0  # Must work in one process with ours.
      - types-grpcio==1.85.0.20261028
      - types-protobuf==6.32.1.20260221
