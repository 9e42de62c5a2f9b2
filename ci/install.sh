#!/usr/bin/env bash
set -euo pipefail
pip install --quiet ".[test,lint,docs]"
funkrec demo
