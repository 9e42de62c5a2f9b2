"""Options and fitted state, by scikit-learn's conventions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from funkrec.core.checks import check_threads
from funkrec.core.errors import NotFittedError


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator:
    threads: int | None = None

    # What fitting sets, and so what is saved, by class. An array or a matrix is described by its
    # type and named dimensions, which are checked on loading; anything else by None.
    learnt: ClassVar[dict[str, str | None]] = {}

    def __post_init__(self) -> None:
        check_threads(self.threads)

    @classmethod
    def all_learnt(cls) -> dict[str, str | None]:
        layers = (vars(base).get("learnt", {}) for base in reversed(cls.__mro__))
        return {name: shape for layer in layers for name, shape in layer.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **options: Any) -> Self:
        """Change options. What was learnt with the old ones is dropped."""
        self.__dict__ = vars(replace(self, **options))
        return self

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in self.all_learnt() or isinstance(getattr(type(self), name, None), property):
                raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit first")
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """Options and what was learnt, without anything cached."""
        learnt = {name: value for name, value in vars(self).items() if name in self.all_learnt()}
        return self.get_params() | learnt

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # what is cached from it would go stale

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    @contextmanager
    def _becoming(self, draft: Self) -> Iterator[Self]:
        """Work on a draft that replaces this model only if nothing goes wrong."""
        yield draft
        self.__setstate__(draft.__getstate__())
