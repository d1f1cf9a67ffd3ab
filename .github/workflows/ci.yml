name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # The runner has no GPU, and CUDA's packages take several gigabytes of its disk.
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version

      # For Maven. The test nodes install their own JDK with micromamba.
      - uses: actions/setup-java@v6
        with:
          distribution: temurin
          java-version: "25"

      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none

      # scripts/test installs Maven and Chromium only as root; the runner's image includes both.
      - name: Check that the test tools are on PATH
        run: |
          micromamba --version
          mvn --version
          chromium --version

      - run: .ci/run
