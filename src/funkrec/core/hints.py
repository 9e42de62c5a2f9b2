"""The declared types of an object's parts."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, get_type_hints


def hints_of(kind: Any) -> dict[str, Any]:
    """The type of each argument that makes an object, and so of each attribute that is saved."""
    return _hints_of(kind)


@cache
def _hints_of(kind: Any) -> dict[str, Any]:
    if is_dataclass(kind):
        hints = get_type_hints(kind, include_extras=True)
        return {one.name: hints[one.name] for one in fields(kind) if one.init}
    hints = get_type_hints(kind.__init__)
    return {name: hint for name, hint in hints.items() if name != "return"}
