# The oldest Python and libraries that client/python/pyproject.toml accepts.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - pip
  - pip:
      - grpcio==1.49.1
      - numpy==1.22.4
      - protobuf==4.21.12
      - pytest==7.0.1
