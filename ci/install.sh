#!/usr/bin/env bash
set -euo pipefail
pip install --quiet ".[test,lint,docs]" pytest-xdist
# The tests compare with RecTools' metrics, which run on NumPy 2 although it asks for NumPy 1.
pip install --quiet attrs pydantic tqdm typeguard
pip install --quiet --no-deps rectools
funkrec demo
