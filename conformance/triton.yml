# Stock tritonclient, and what its tests need to build models and to read metrics and traces.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - tritonclient[grpc,http]==2.75.0
      - numpy==2.4.*
      - onnx==1.22.*
      - opentelemetry-proto==1.*
      - prometheus-client==0.*
      - pytest==9.*
