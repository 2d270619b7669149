# The action on the example of docs/gpu/ci.md. Its race is a warning, so the job passes.
name: example

on: workflow_dispatch

permissions:
  contents: read
  security-events: write

jobs:
  example:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends hipcc cmake
      - uses: ./
        with:
          run: |
            cmake -S cli/examples/hip -B build -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS="-g -O0"
            cmake --build build
            ctest --test-dir build --output-on-failure
