#!/usr/bin/env bash
set -euo pipefail
PYTEST_ADDOPTS="--numprocesses 2" pytest
