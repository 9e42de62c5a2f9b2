#!/usr/bin/env bash
# Runs the tests that reach the vector kernels on each build that this machine can run.
# With arguments, runs those tests instead.
set -euo pipefail
for name in $(python -c "import funkrec; print(*funkrec.kernels.instruction_sets())"); do
    echo "-- $name"
    FUNKREC_ISA=$name pytest -q "${@:-tests/models}"
done
