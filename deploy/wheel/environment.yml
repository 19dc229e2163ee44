# Builds the wheel that carries the server.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - flit-core=3.12
  - pip
  - wheel>=0.45,<1
