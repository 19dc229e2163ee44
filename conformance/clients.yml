# The protocol's other stock clients. perf_analyzer's wheel is fetched by clients.py.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - grpcurl=1.9.3
  # perf_analyzer needs glibc 2.38, so it runs on these libraries, whatever the machine has.
  - sysroot_linux-64=2.39=he3f20f0_*
  - libstdcxx
  - openssl=3
  - pip
  - pip:
      - kserve==0.21.0
      - onnx==1.22.*
      - pytest==9.*
