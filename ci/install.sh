#!/usr/bin/env bash
set -euo pipefail
pip install --quiet ".[test,lint]"
funkrec demo
