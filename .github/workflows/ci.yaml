name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  run:
    strategy:
      fail-fast: false
      matrix:
        part: [checks, lab, real]
    name: ${{ matrix.part }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/in-debian .ci/run ${{ matrix.part }}
