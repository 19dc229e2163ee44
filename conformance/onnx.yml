# Holds ONNX's test sets, and reads them.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - numpy=2.4
  - onnx=1.22
