name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # The oldest supported version. With these targets, `.ci/sysroot` has nothing to build.
      - run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
          rustup target add thumbv6m-none-eabi thumbv7em-none-eabihf thumbv8m.main-none-eabihf \
            riscv32imac-unknown-none-elf riscv32imc-unknown-none-elf \
            wasm32-unknown-unknown aarch64-unknown-linux-gnu
      - run: cargo install --locked cargo-deny
      - uses: mamba-org/setup-micromamba@v2
      # It installs lavapipe, the validation layer and the kernels' compilers.
      - run: .ci/run
      - run: cargo deny check advisories

  gpu-benchmarks:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy
      - run: cargo +1.95 clippy --package hairspring-bench --package hairspring-sweep --features hairspring-bench/gpu,hairspring-sweep/wgpu -- --deny warnings

  miri:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: cargo +nightly miri test --package hairspring-core
