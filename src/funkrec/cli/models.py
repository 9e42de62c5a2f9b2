"""What the commands that use a saved model share: opening it, its ids, and titles."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import funkrec as fr
from funkrec.cli.output import Columns, note
from funkrec.cli.reading import CatalogOptions
from funkrec.data.ids import Ids, is_text, parse_integers, to_arrow
from funkrec.data.vocabulary import Vocabulary

Users = Annotated[list[str] | None, Option("--user", "-u", help="A user's id; may be repeated.")]
ItemIds = Annotated[list[str] | None, Option("--item", "-i", help="An item's id; may be repeated.")]
READ_BYTES = 64 << 20  # a larger model is mapped, so that one answer does not read all of it


def open_model(path: Path, threads: int | None = None, device: Any = "cpu") -> Any:
    return fr.load(path, mmap=path.stat().st_size > READ_BYTES, threads=threads, device=device)


def typed(texts: Iterable[str], known: Vocabulary, *, warn: bool = True) -> np.ndarray:
    """Ids from the command line, in the model's type. Commas part them, except in a known id."""
    parts: list[str] = []
    for text in texts:
        is_known = known.is_text and known.find(np.array([text], object))[0] >= 0
        parts += [text] if is_known else text.split(",")
    ids = in_type_of(known, np.array(parts, object))
    for unknown in ids[known.find(ids) < 0].tolist()[: 5 * warn]:
        note(f"warning: the {known.what} {unknown!r} is not in the training data")
    return ids


def users_from(texts: list[str] | None, path: Path | None, model: Any, warn: bool = True) -> Any:
    """Those on the command line, or those of a file with one in each row; or None."""
    if path is None:
        return typed(texts, model.user_vocabulary, warn=warn) if texts else None
    return in_type_of(model.user_vocabulary, fr.read_people(path).vocabulary.bulk)


def in_type_of(known: Vocabulary, ids: Ids) -> Ids:
    if is_text(ids) == known.is_text:
        return ids
    if known.is_text:
        return to_arrow(ids, text=True)
    numbers, exact = parse_integers(to_arrow(ids, text=True))
    if not exact.all():
        odd = np.asarray(ids).item(exact.argmin())
        raise ValueError(f"the model's {known.what} ids are integers, and {odd!r} is not one")
    return numbers


def catalog_of(model: Any, options: CatalogOptions) -> "fr.Catalog | None":
    """The one given, or else the model's own."""
    return options.read() or getattr(model, "catalog", None)


def with_titles(pieces: Iterable[Columns], catalog: "fr.Catalog | None") -> Iterable[Columns]:
    if catalog is None or "title" not in catalog.texts:
        return pieces

    def titled(piece: Columns) -> Columns:
        columns = list(piece.items())
        columns.insert(list(piece).index("item") + 1, ("title", catalog.titles(piece["item"])))
        return dict(columns)

    return map(titled, pieces)
