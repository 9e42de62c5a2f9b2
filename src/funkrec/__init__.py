"""Turns ratings and event logs into predictions and recommendations."""

from typing import Any

import lazy_loader

from funkrec import kernels  # noqa: F401 (chooses the instruction set)

__version__ = "0.3.0"

# The public names are in `__init__.pyi`. Each is imported on first use.
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "SVD":
        raise AttributeError("funkrec has no SVD; the models are FunkSVD and TruncatedSVD")
    return _public_name(name)
