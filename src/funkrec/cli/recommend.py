"""The commands that list items: recommend and similar."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import funkrec as fr
from funkrec.cli.models import (
    ItemIds,
    Users,
    catalog_of,
    in_type_of,
    open_model,
    typed,
    with_titles,
)
from funkrec.cli.options import (
    Count,
    Device,
    Form,
    ModelFile,
    Output,
    Threads,
    listed,
    pairs_in,
    with_groups,
)
from funkrec.cli.output import check_outputs, emit, note
from funkrec.cli.reading import CatalogOptions, Reading
from funkrec.core.parallel import CHUNK, spans
from funkrec.data.ids import as_ids
from funkrec.data.vocabulary import Vocabulary


@with_groups
def recommend(
    model_file: ModelFile,
    reading: Reading,
    catalog: CatalogOptions,
    users: Users = None,
    everyone: Annotated[bool, Option("--all", help="A list for every user.")] = False,
    rated: Annotated[list[str] | None, Option(help="For someone new: ITEM=RATING.")] = None,
    liked: Annotated[list[str] | None, Option(help="For someone new: items, oldest first.")] = None,
    history: Annotated[
        Path | None, Option(help="For someone new: a file of their ratings.")
    ] = None,
    histories: Annotated[Path | None, Option(help="For many new people: a ratings file.")] = None,
    n: Count = 10,
    only: Annotated[list[str] | None, Option(help="List only these items.")] = None,
    candidates: Annotated[
        Path | None, Option(help="The same from a file of items, or of users and items.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="Never list these items.")] = None,
    exclude_file: Annotated[Path | None, Option(help="The same from such a file.")] = None,
    genres: Annotated[
        list[str] | None, Option("--genre", "--genres", help="List only items in these genres.")
    ] = None,
    tagged: Annotated[list[str] | None, Option("--tag", help="Or with these tags.")] = None,
    match: Annotated[str, Option(help="any or all of the genres and tags.")] = "any",
    ranges: Annotated[
        list[str] | None, Option("--range", help="Or within a range: year=1990:1999.")
    ] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Also what they rated.")] = False,
    rank_by: Annotated[str, Option(help="relevance or rating.")] = "relevance",
    diversity: Annotated[float, Option(help="From 0 to 1: how much to vary each list.")] = 0.0,
    task: Annotated[str | None, Option(help="next, last or missing.")] = None,
    output: Output = None,
    form: Form = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """List the best items for users or for someone new.

    \b
    Examples:
      funkrec recommend model.safetensors --user 1 --items movies.csv
      funkrec recommend model.safetensors --rated 318=5 --rated 1=2
      funkrec recommend model.safetensors --all --candidates in-stock.csv -o lists.parquet
      funkrec recommend model.safetensors -u 1 --items movies.csv --genre comedy --range year=1990:
    """
    check_outputs(
        [output], [model_file, history, histories, candidates, exclude_file, *catalog.paths]
    )
    if sum(map(bool, [users, everyone, rated, liked, history, histories])) > 1:
        raise ValueError(
            "give just one of --user, --all, --rated, --liked, --history and --histories"
        )
    model = open_model(model_file, threads, device)
    known, films = model.item_vocabulary, catalog_of(model, catalog)
    ends = {name: _range(text) for name, text in pairs_in(ranges, "--range NAME=LOW:HIGH")}
    conditions: dict[str, Any] = {"genres": listed(genres), "tags": tagged, "match": match} | ends
    items = _chosen(only, candidates, model, "--only or --candidates")
    if genres or tagged or ranges:
        if films is None or isinstance(items, fr.Ratings):
            raise ValueError("--genre, --tag and --range need --items, and no candidates per user")
        fitting = films.where(**conditions)
        items = fitting if items is None else fr.ItemSet(items) & fitting
    options = {
        "items": items,
        "exclude": _chosen(exclude, exclude_file, model, "--exclude or --exclude-file"),
        "exclude_seen": not include_seen,
        "rank_by": rank_by,
        "diversity": diversity,
        "task": task,
    }
    from_file = reading.history(history, films) if history else None
    someone = reading.read([histories]) if histories else _profile(rated, liked, from_file, known)
    if someone is not None:
        lists = [model.recommend_for(someone, n, **options)]
    elif users or everyone or isinstance(items, fr.Ratings):
        ids = typed(users, model.user_vocabulary) if users else None
        lists = model.recommend_in_batches(ids, n, **options)
    elif hasattr(model, "top") and not (only or candidates or exclude or exclude_file or diversity):
        lists = [model.top(n=n, **conditions)]
    else:
        note("This list is for nobody in particular: see --user, --rated and --all")
        lists = [model.recommend_for([], n, **options)]
    emit(with_titles((top.columns() for top in lists), films), form, output)


def _chosen(texts: list[str] | None, path: Path | None, model: Any, flags: str) -> Any:
    """Items from the command line or from a file; or from a file, a set for each user."""
    if texts and path:
        raise ValueError(f"give {flags}, and not both")
    if path is None:
        return typed(texts, model.item_vocabulary) if texts else None
    from funkrec.files.candidates import read_candidates  # it loads PyArrow

    return read_candidates(path)


def _profile(
    rated: list[str] | None, liked: list[str] | None, from_file: Any, known: Vocabulary
) -> Any:
    """What is said of someone new, in the type of the model's ids."""
    if liked:
        return typed(liked, known, warn=False)
    given = dict(pairs_in(rated, "--rated ITEM=RATING")) if rated else from_file
    if given is None:
        return None
    ids = np.asarray(in_type_of(known, as_ids(list(given), "item")))
    return (
        type(given)(zip(ids.tolist(), given.values(), strict=True))
        if isinstance(given, dict)
        else ids
    )


def _range(text: str) -> tuple[float | None, ...]:
    try:
        low, high = text.split(":") if ":" in text else (text, text)
        return tuple(float(end) if end else None for end in (low, high))
    except ValueError:
        raise ValueError(f"write a range as LOW:HIGH, LOW: or :HIGH, not {text!r}") from None


@with_groups
def similar(
    model_file: ModelFile,
    catalog: CatalogOptions,
    item_ids: ItemIds = None,
    users: Users = None,
    every: Annotated[bool, Option("--all", help="A list for every item.")] = False,
    n: Count = 10,
    output: Output = None,
    form: Form = None,
    threads: Threads = None,
) -> None:
    """List the items most like some items or, from a kNN model, similar users.

    \b
    Examples:
      funkrec similar model.safetensors --item 1 --items movies.csv
      funkrec similar model.safetensors --all -o similar.parquet
    """
    check_outputs([output], [model_file, *catalog.paths])
    model = open_model(model_file, threads)
    if sum(map(bool, [item_ids, users, every])) != 1 or (
        users and not hasattr(model, "similar_users")
    ):
        raise ValueError("give --item, --all or, for a user-knn or item-knn model, --user")
    if users:
        found = model.similar_users(typed(users, model.user_vocabulary, warn=False), n)
        emit([found.columns()], form, output)
        return
    ids = typed(item_ids, model.item_vocabulary, warn=False) if item_ids else model.item_ids
    batches = (model.similar_items(ids[at], n) for at in spans(len(ids), CHUNK // max(n, 1) + 1))
    emit(
        with_titles((found.columns() for found in batches), catalog_of(model, catalog)),
        form,
        output,
    )
