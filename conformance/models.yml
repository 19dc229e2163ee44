# Exports the models, and runs them on ONNX Runtime.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - numpy=2.4
  - pytorch-cpu=2.13
  - torchvision=0.28=cpu*
  - onnx=1.22
  - onnxruntime=1.26=*cpu
  - monai=1.5.2
  - timm=1.0.27
  - transformers=5.17
  - pip
  - pip:
      # PyTorch's current exporter needs these two, and conda-forge's are too old for it.
      - onnxscript==0.7.2
      - onnx-ir==1.2.0
      - grpcio==1.85.1  # For the Python client.
