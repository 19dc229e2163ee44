# For MindSpore's own tests, some of which index arrays in a way that NumPy 1.23 removed.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - pytorch-cpu=2.5
  - pip
  - pip:
      - grpcio==1.86.1
      - numpy==1.22.4
      - protobuf==7.37.1
      - pytest==8.3.5
      - scipy==1.10.1
