# Clang and the linker. The libraries and the sysroot are environment.yml's.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-22==22.1.0  # lint.yml's version, since clang-tidy reads the header that this precompiles
  - compiler-rt22==22.1.0  # libFuzzer and the sanitizers
  - lld==22.1.0
  - llvm-tools-22==22.1.0  # names the functions in a report
