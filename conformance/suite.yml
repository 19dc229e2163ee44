# For MindSpore's own tests, which use names that NumPy 1.24 removed.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - pip
  - pip:
      - grpcio==1.86.1
      - numpy==1.23.5
      - protobuf==7.37.1
      - pytest==8.3.5
      - scipy==1.10.1
