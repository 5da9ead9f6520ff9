# Apart from CI, so that a release does not wait for it.
name: Newest Kubernetes

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: >-
          .ci/in-debian sh -c 'apt-get install --yes --no-install-recommends python3-venv &&
          LAB_KUBERNETES=1.37 cargo test --locked --workspace --test scenarios'
