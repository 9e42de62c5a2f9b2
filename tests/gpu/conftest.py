import platform
import shutil
import sys

import pytest
from emulation import Emulation

from funkrec.core.gpu import require_cupy


@pytest.fixture(scope="session")
def cupy_or_emulation(tmp_path_factory):
    try:
        return require_cupy()
    except (ImportError, ValueError):
        if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("c++"):
            pytest.skip("there is no GPU, and its emulation needs Linux on x86-64 and C++")
        return Emulation(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def cupy(cupy_or_emulation, monkeypatch):
    """A real device where there is one, and otherwise the same CUDA source on the CPU."""
    monkeypatch.setitem(sys.modules, "cupy", cupy_or_emulation)
    return cupy_or_emulation
