#!/usr/bin/env bash
# Everything that needs a CUDA GPU: scripts/gpu.sh [STAGE...]. Without a name, every stage runs.
#
#   tests       the tests that skip without a GPU
#   benchmarks  the projector beside ASTRA and deepinv, and every stage and method
#   sd15        the paper's recipe at full size: its memory and speed, with random weights
#   train       both networks' 3D recipes from the bundled weights, for MINUTES each (30)
#   board       the tables of leaderboard/fill.toml that need no other scans, on a copy of the board
#
# Run it in an environment with the groups `dev` and `peers`. All goes to the folder OUT
# (gpu-results). A stage that fails does not stop the next, and `train` and `board` resume.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
out="${OUT:-gpu-results}"

stage_tests() {
    pytest -rs tests/runs/test_devices.py tests/tomography
}

stage_benchmarks() {
    python -c "import astra, deepinv" &&
        pytest tests/benchmarks/test_mlem_speed.py tests/benchmarks/test_stage_speed.py \
            --benchmark-json "$out/benchmarks.json"
}

stage_sd15() {
    pytest -s tests/benchmarks/test_sd15_speed.py --benchmark-json "$out/sd15.json"
}

stage_train() {
    for pair in sd-control/compact-3d unrolled/standard-3d; do
        sinobench train --method "${pair%/*}:weights=bundled" --recipe "${pair#*/}" --device cuda \
            --minutes "${MINUTES:-30}" --out "$out/checkpoints/${pair%/*}" || return
    done
}

stage_board() {
    [ -d "$out/leaderboard" ] || cp -r leaderboard "$out/"
    for data in phantoms gate nema; do
        sinobench leaderboard fill --data "$data" --device cuda --board "$out/leaderboard" || return
    done
}

[ $# -gt 0 ] || set -- tests benchmarks sd15 train board
for stage in "$@"; do
    declare -F "stage_$stage" >/dev/null || { echo "unknown stage '$stage'" >&2; exit 2; }
done
python -c "import sinobench; print(sinobench.environment(sinobench.resolve_device('cuda')))" || exit 2

mkdir -p "$out"
failed=()
for stage in "$@"; do
    "stage_$stage" 2>&1 | tee "$out/$stage.log" || failed+=("$stage")
done
[ ${#failed[@]} = 0 ] || { echo "failed: ${failed[*]}" >&2; exit 1; }
