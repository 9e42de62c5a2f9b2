"""The commands that use a saved model: predict, recommend, similar and info."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import funkrec as fr
from funkrec.cli.options import (
    Count,
    Form,
    Items,
    ModelFile,
    Output,
    Plot,
    Threads,
    listed,
    pairs_in,
)
from funkrec.cli.output import Columns, check_outputs, emit, note
from funkrec.cli.reading import Column
from funkrec.core.parallel import thread_count
from funkrec.data.ids import Ids, is_text, parse_integers, to_arrow
from funkrec.data.vocabulary import Vocabulary

Users = Annotated[list[str] | None, Option("--user", "-u", help="A user's id; may be repeated.")]
ItemIds = Annotated[list[str] | None, Option("--item", "-i", help="An item's id; may be repeated.")]
CHECKED_BYTES = 64 << 20  # a larger model is mapped, so that one answer does not read all of it


def _load(path: Path, threads: int | None = None) -> Any:
    return fr.load(path, mmap=path.stat().st_size > CHECKED_BYTES, threads=threads)


def _typed(texts: Iterable[str], known: Vocabulary, *, warn: bool = True) -> np.ndarray:
    """Ids from the command line, in the model's type. Commas part them, except in a known id."""
    parts: list[str] = []
    for text in texts:
        is_known = known.is_text and known.find(np.array([text], object))[0] >= 0
        parts += [text] if is_known else text.split(",")
    ids = _in_type_of(known, np.array(parts, object))
    for unknown in ids[known.find(ids) < 0].tolist()[: 5 * warn]:
        note(f"warning: the {known.what} {unknown!r} is not in the training data")
    return ids


def _in_type_of(known: Vocabulary, ids: Ids) -> Ids:
    if is_text(ids) == known.is_text:
        return ids
    if known.is_text:
        return to_arrow(ids, text=True)
    numbers, exact = parse_integers(to_arrow(ids, text=True))
    if not exact.all():
        odd = np.asarray(ids).item(exact.argmin())
        raise ValueError(f"the model's {known.what} ids are integers, and {odd!r} is not one")
    return numbers


def _with_titles(pieces: Iterable[Columns], model: Any, items: Path | None) -> Iterable[Columns]:
    catalog = fr.read_items(items) if items else getattr(model, "catalog", None)
    if catalog is None or (items is None and "title" not in catalog.texts):
        return pieces

    def titled(piece: Columns) -> Columns:
        columns = list(piece.items())
        columns.insert(list(piece).index("item") + 1, ("title", catalog.titles(piece["item"])))
        return dict(columns)

    return map(titled, pieces)


def predict(
    model_file: ModelFile,
    pairs: Annotated[Path | None, Argument(help="A file with a user and an item per row.")] = None,
    users: Users = None,
    item_ids: ItemIds = None,
    user_column: Column = None,
    item_column: Column = None,
    interval: Annotated[
        float | None, Option(help="For bayesian: the share to hold, as 0.9.")
    ] = None,
    items: Items = None,
    output: Output = None,
    form: Form = None,
) -> None:
    """Predict ratings.

    \b
    Examples:
      funkrec predict model.safetensors --user 1 --item 318 --item 2571
      funkrec predict model.safetensors pairs.csv -o predictions.csv
    """
    check_outputs([output], [model_file, pairs, items])
    model = _load(model_file)
    if interval is not None and not hasattr(model, "predict_interval"):
        raise ValueError("--interval needs a model trained with --model bayesian")
    batches: Iterable[Any]
    if pairs and not (users or item_ids):
        from funkrec.data.tables.reader import Reader
        from funkrec.files.reading import batches_of_files

        reader = Reader(user=user_column, item=item_column, rating=False, time=False)
        sides = model.user_vocabulary, model.item_vocabulary
        batches = (map(_in_type_of, sides, batch) for batch in batches_of_files(reader, pairs))
    elif users and item_ids and not pairs:
        batches = [(_typed(users, model.user_vocabulary), _typed(item_ids, model.item_vocabulary))]
    else:
        raise ValueError("give either a file of pairs, or --user and --item")

    def columns(users: Any, items: Any) -> Columns:
        scores = {"rating" if model.predicts_ratings else "score": model.predict(users, items)}
        if interval is not None:
            scores["low"], scores["high"] = model.predict_interval(users, items, interval)
        users, items = np.broadcast_arrays(np.asarray(users), np.asarray(items))
        return {"user": users, "item": items} | scores

    emit(_with_titles((columns(*batch) for batch in batches), model, items), form, output)


def recommend(
    model_file: ModelFile,
    users: Users = None,
    everyone: Annotated[bool, Option("--all", help="A list for every user.")] = False,
    rated: Annotated[list[str] | None, Option(help="For someone new: ITEM=RATING.")] = None,
    n: Count = 10,
    only: Annotated[list[str] | None, Option(help="List only these items.")] = None,
    exclude: Annotated[list[str] | None, Option(help="Never list these items.")] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Also what they rated.")] = False,
    rank_by: Annotated[str, Option(help="relevance or rating.")] = "relevance",
    genres: Annotated[
        list[str] | None, Option("--genre", "--genres", help="For knowledge.")
    ] = None,
    match: Annotated[str, Option(help="any or all of the genres.")] = "any",
    ranges: Annotated[
        list[str] | None, Option("--range", help="For knowledge: year=1990:1999.")
    ] = None,
    items: Items = None,
    output: Output = None,
    form: Form = None,
    threads: Threads = None,
) -> None:
    """List the best items for users, for someone new, or in some genres.

    \b
    Examples:
      funkrec recommend model.safetensors --user 1 --items movies.csv
      funkrec recommend model.safetensors --rated 318=5 --rated 1=2
      funkrec recommend model.safetensors --all -o lists.parquet
      funkrec recommend knowledge.safetensors --genre comedy --range year=1990:1999
    """
    check_outputs([output], [model_file, items])
    model = _load(model_file, threads)
    known = model.item_vocabulary
    if sum(map(bool, [users, everyone, rated, genres or ranges])) > 1:
        raise ValueError("give just one of --user, --all, --rated, and --genre or --range")
    options = {
        "items": _typed(only, known) if only else None,
        "exclude": _typed(exclude, known) if exclude else None,
        "exclude_seen": not include_seen,
        "rank_by": rank_by,
    }
    if users or everyone:
        ids = _typed(users, model.user_vocabulary) if users else None
        lists = model.recommend_in_batches(ids, n, **options)
    elif genres or ranges or (hasattr(model, "top") and not (rated or only or exclude)):
        if not hasattr(model, "top") or only or exclude or rank_by != "relevance":
            raise ValueError(
                "--genre and --range need --model knowledge, and no --only, --exclude or --rank-by"
            )
        ends = {name: _range(text) for name, text in pairs_in(ranges, "--range NAME=LOW:HIGH")}
        lists = [model.top(listed(genres), n, match=match, **ends)]
    else:
        if not rated:
            note("This list is for nobody in particular: see --user, --rated and --all")
        profile = dict(pairs_in(rated, "--rated ITEM=RATING"))
        ids = _typed(profile, known, warn=False)
        lists = [
            model.recommend_for(
                dict(zip(ids.tolist(), profile.values(), strict=True)), n, **options
            )
        ]
    emit(_with_titles((top.columns() for top in lists), model, items), form, output)


def _range(text: str) -> tuple[float | None, ...]:
    try:
        low, high = text.split(":") if ":" in text else (text, text)
        return tuple(float(end) if end else None for end in (low, high))
    except ValueError:
        raise ValueError(f"write a range as LOW:HIGH, LOW: or :HIGH, not {text!r}") from None


def similar(
    model_file: ModelFile,
    item_ids: ItemIds = None,
    users: Users = None,
    n: Count = 10,
    items: Items = None,
    output: Output = None,
    form: Form = None,
) -> None:
    """List the items most like some items or, from a kNN model, similar users.

    \b
    Example:
      funkrec similar model.safetensors --item 1 --items movies.csv
    """
    check_outputs([output], [model_file, items])
    model = _load(model_file)
    if item_ids and not users:
        found = model.similar_items(_typed(item_ids, model.item_vocabulary, warn=False), n)
        emit(_with_titles([found.columns()], model, items), form, output)
    elif users and not item_ids and hasattr(model, "similar_users"):
        found = model.similar_users(_typed(users, model.user_vocabulary, warn=False), n)
        emit([found.columns()], form, output)
    else:
        raise ValueError("give --item or, for a user-knn or item-knn model, --user")


def info(
    path: Annotated[Path | None, Argument(help="A model file or a store.")] = None,
    plot: Plot = None,
    items: Items = None,
    form: Form = None,
) -> None:
    """Describe this installation, a model or a store. --plot maps a model's items.

    \b
    Examples:
      funkrec info
      funkrec info model.safetensors --plot map.png --items movies.csv
    """
    check_outputs([plot], [path, items])
    facts: dict[str, Any] = {
        "version": fr.__version__,
        "instruction set": fr.kernels.INSTRUCTION_SET,
        "available": " ".join(fr.kernels.instruction_sets()),
        "threads": thread_count(),
    }
    subject = path and (fr.open_store(path) if path.is_dir() else fr.load(path))
    if isinstance(subject, fr.Store):
        facts = {"ratings": len(subject), "held out": len(subject.test or ())}
    elif subject:
        facts = {"model": type(subject).__name__} | subject.get_params()
        facts |= {"ratings": subject.item_counts.sum(), "seen items": subject.seen is not None}
    if subject:
        for side in (subject.user_vocabulary, subject.item_vocabulary):
            facts |= {
                f"{side.what}s": len(side),
                f"{side.what} ids": "str" if side.is_text else "int",
            }
        facts["scale"] = "{:g} to {:g}".format(*subject.scale) if subject.has_values else None
    if plot:
        fr.plots.item_map(subject, plot, catalog=fr.read_items(items) if items else None)
    shown = {name: str(value) for name, value in facts.items() if value is not None}
    emit([{"property": list(shown), "value": list(shown.values())}], form)
