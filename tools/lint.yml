channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools==22.1.0
  - clang-22==22.1.0  # the builtin headers that clang-tidy needs
  - clangdev==22.1.0  # the headers that tidy_scope.cc needs
  - buildifier==8.5.1
  - buf==1.66.0
  - ruff==0.16.9
  - shellcheck==0.11.0
  - mypy==2.3.0
