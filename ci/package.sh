#!/usr/bin/env bash
# Installs an sdist, a wheel and the last commit by its git URL, and runs the demo from each.
set -euo pipefail
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m venv environment
source environment/bin/activate
pip install --quiet build
git clone --quiet "$checkout" clone
python -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }
for source in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
    echo "-- $source"
    pip install --quiet --no-cache-dir "$source"
    funkrec demo
    pip uninstall --quiet --yes funkrec
done
