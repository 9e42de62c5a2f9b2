#!/usr/bin/env bash
set -euo pipefail
mkdocs build --quiet
