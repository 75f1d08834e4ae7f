name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          arguments: --group dev
      - run: ruff check && ruff format --check
      - run: mypy
      - run: lint-imports

  test:
    name: ${{ matrix.system }}, ${{ matrix.versions }} versions
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, versions: highest }
          - { system: ubuntu-latest, versions: lowest-direct }
          - { system: macos-latest, versions: highest }
          - { system: windows-latest, versions: highest }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          arguments: --group dev -r pyproject.toml --all-extras --resolution ${{ matrix.versions }}
      - name: Make sure that the browser's and Triton's tests will not skip
        if: runner.os == 'Linux'
        run: chromium --version && python -c "import triton"
      - run: pytest -rs -n 2

  # tests/gate/test_real_gate.py runs nowhere in CI: it needs the extra `gate` and Geant4's data.
  gate:
    name: files written by GATE
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          arguments: --group dev
      - id: files
        uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/data
          key: gate-10.1.1-${{ hashFiles('scripts/gate_spheres.py') }}
      - name: Simulate, in GATE's own environment. Its first import downloads Geant4's data
        if: steps.files.outputs.cache-hit != 'true'
        run: |
          uv venv "$RUNNER_TEMP/gate"
          uv pip install --python "$RUNNER_TEMP/gate" opengate==10.1.1
          for scanner in ring panels; do
            "$RUNNER_TEMP/gate/bin/python" scripts/gate_spheres.py "$scanner" "$RUNNER_TEMP/data/gate"
          done
      - run: SINOBENCH_TEST_DATA="$RUNNER_TEMP/data" pytest tests/acquisition -k gate_10
