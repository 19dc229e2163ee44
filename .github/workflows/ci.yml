name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        script: [run, full]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      # The checks install Debian's packages, and make mounts and namespaces.
      image: debian:bookworm
      options: --privileged --init
    env:
      OPSERVE_CACHE: /var/cache/opserve
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git zstd
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ${{ env.OPSERVE_CACHE }}/disk
          key: bazel-${{ matrix.script }}-${{ github.sha }}
          restore-keys: bazel-${{ matrix.script }}-
      - run: .ci/${{ matrix.script }}
