name: Install sinobench
description: Makes an environment with sinobench and torch for the CPU, and puts it on the path.

inputs:
  arguments:
    description: More arguments for `uv pip install`.
    default: ""

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v6
      with:
        activate-environment: true
        enable-cache: false
    - shell: bash
      env:
        MORE: ${{ inputs.arguments }}
      run: |
        read -ra more <<< "$MORE"
        uv pip install --torch-backend cpu --editable . "${more[@]}"
