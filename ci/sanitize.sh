#!/usr/bin/env bash
# Runs the tests under AddressSanitizer and UBSan on every instruction set. It needs Linux, GCC and
# an environment with the test extra. It is too slow for .ci/run: run it after changing a kernel.
set -euo pipefail
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$copy"
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
CFLAGS=$flags LDFLAGS=$flags pip install --quiet --no-deps --target "$copy/site" "$copy"
export PYTHONPATH=$copy/site PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD
bash ci/instruction-sets.sh --capture=sys "${@:-tests}"
