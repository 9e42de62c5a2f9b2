"""Lets the command line start without pandas.

PyArrow imports pandas wherever it is installed, which takes longer than most commands.
"""

import sys


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)


_BLOCKER = _WithoutPandas()


def block_pandas() -> None:
    sys.meta_path.insert(0, _BLOCKER)


def allow_pandas() -> None:
    """Call it before any code from outside funkrec is loaded."""
    if _BLOCKER in sys.meta_path:
        sys.meta_path.remove(_BLOCKER)
