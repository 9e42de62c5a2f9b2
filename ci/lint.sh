#!/usr/bin/env bash
set -euo pipefail
ruff check .
ruff format --check .
cython-lint src/funkrec/kernels/*.pyx src/funkrec/kernels/*.pxd
mypy
lint-imports --no-cache
