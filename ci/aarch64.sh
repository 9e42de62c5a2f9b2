#!/usr/bin/env bash
# Cross-compiles the kernels for 64-bit ARM and runs their tests, or those given, under QEMU. It
# needs micromamba, Debian's qemu-user and gcc-aarch64-linux-gnu, and a Python with Cython and
# setuptools. It is too slow for .ci/run: run it after changing a vector header. To keep the ARM
# environment and the build between runs, set FUNKREC_AARCH64 to a new folder.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
arm=$(realpath -m "${FUNKREC_AARCH64:-$work/arm}")
version=$(python -c "import sysconfig; print(sysconfig.get_python_version())")
if [ ! -x "$arm/bin/python" ]; then
    micromamba create --yes --prefix "$arm" --platform linux-aarch64 --no-pyc \
        --override-channels --channel conda-forge "python=$version"
    python -m compileall -q -x '/tests?/' "$arm/lib/python$version"
fi
if [ ! -d "$arm/site" ]; then
    project="tomllib.load(open('pyproject.toml', 'rb'))['project']"
    python -c "import tomllib; print(*${project}['dependencies'], 'hypothesis pandas pytest')" |
        xargs pip install --quiet --no-warn-conflicts --target "$arm/site" --only-binary :all: \
            --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
fi
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-DNDEBUG -fwrapv -I$arm/include/python$version" \
    _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
    python setup.py --quiet build --build-base "$arm/build" --build-lib "$arm/funkrec"
if [ $# -eq 0 ]; then
    set -- tests/training/test_{sgd,fixed_point}.py tests/ranking/test_sparse_search.py \
        tests/linalg/test_{products,least_squares}.py
fi
# This processor has NEON without SVE, which is slow to emulate.
PYTHONPATH=$arm/funkrec:$arm/site qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu \
    "$arm/bin/python" -m pytest -p no:cacheprovider "$@"
