name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests install Debian 12's compilers.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: scripts/test

  package:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: omplens
          path: target/package
