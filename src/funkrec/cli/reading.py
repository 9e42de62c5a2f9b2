"""The options that say how files are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import funkrec as fr

Column = Annotated[str | None, Option(help="Its name, or its position from 0.")]
IdType = Annotated[str | None, Option(help="int or str. Default: int if nothing is lost.")]


@dataclass
class Reading:
    user_column: Column = None
    item_column: Column = None
    rating_column: Column = None
    time_column: Column = None
    ratings: Annotated[bool, Option(help="--no-ratings reads rows as interactions.")] = True
    times: Annotated[bool, Option(help="--no-times ignores a time column.")] = True
    user_type: IdType = None
    item_type: IdType = None
    layout: Annotated[str, Option(help="long, or wide: a column per item.")] = "long"
    missing: Annotated[str | None, Option(help="A value that means no rating.")] = None
    separator: Annotated[str | None, Option(help="If it is not recognised.")] = None
    encoding: Annotated[str | None, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None
    time_format: Annotated[str | None, Option(help="For unclear dates: %d/%m/%Y.")] = None
    scale: Annotated[tuple[float, float] | None, Option(help="The lowest and highest.")] = None
    repeats: Annotated[str, Option(help="Keep a repeated pair's last, or their sum.")] = "last"

    def keywords(self) -> dict[str, Any]:
        options = {name.removesuffix("_column"): value for name, value in vars(self).items()}
        for role in ("rating", "time"):
            options[role] = options[role] if options.pop(f"{role}s") else False
        return options

    def read(self, paths: list[Path]) -> "fr.Ratings":
        if len(paths) == 1 and paths[0].is_dir():
            if self != Reading():
                raise ValueError("options for reading files do not apply to a store")
            return fr.open_store(paths[0])
        return fr.read_ratings(paths, **self.keywords())
