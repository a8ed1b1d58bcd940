# The README's two commands, as a newcomer would run them.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest] # the second has Apple silicon
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: make train
      # With a working MPS device, this includes the tests that need one.
      - run: make test ARGS=-rs
      # A virtual Mac may report MPS and then fail to allocate on it, so this tries a tensor.
      - name: Find out whether MPS works
        id: mps
        if: runner.os == 'macOS'
        run: |
          if .venv/bin/python -c "import torch; torch.ones(1, device='mps').item()"; then
            echo "works=true" >> "$GITHUB_OUTPUT"
          else
            echo "::notice::This runner has no working MPS device, so the MPS tests were skipped."
          fi
      - run: make gpu-check
        if: steps.mps.outputs.works == 'true'
