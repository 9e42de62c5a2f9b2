"""The command line's options for reading."""

import inspect
import re
from dataclasses import fields

import pytest
import typer
from support import ROOT, rows
from typer.main import get_command

from funkrec.cli.reading import CatalogOptions, Reading
from funkrec.data.tables.reader import Reader

REPORTED = ROOT / "tests/reported"


def command_of(group):
    app = typer.Typer()

    def build(**values):
        return group(**values)

    build.__signature__, build.__annotations__ = inspect.signature(group), group.__annotations__
    app.command()(build)
    return get_command(app)


def parsed(group, line):
    return command_of(group).main(line.split(), standalone_mode=False)


def test_every_option_and_every_hint_has_a_flag():
    assert set(Reading().keywords()) == {field.name for field in fields(Reader) if field.init}
    assert not set(vars(Reading())) & set(vars(CatalogOptions()))
    options = [*command_of(Reading).params, *command_of(CatalogOptions).params]
    flags = {flag for option in options for flag in option.opts + option.secondary_opts}
    sources = [*ROOT.glob("src/funkrec/data/**/*.py"), *ROOT.glob("src/funkrec/files/*.py")]
    hinted = re.findall(r"\((--[a-z-]+)[ )]", "".join(path.read_text("utf-8") for path in sources))
    assert hinted and set(hinted) <= flags


def test_reading(write):
    assert parsed(Reading, "") == Reading()
    path = write("who,item,what\n2,a,view\n1.0,b,buy\n,c,buy\n")
    line = "--user-column who --event-column what --event-weight view=1 --event-weight buy=5"
    reading = parsed(Reading, f"{line} --skip-bad-rows")
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert rows(reading.read([path])) == [(1, "b", 5), (2, "a", 1)]
        [(users, items, _)] = reading.pairs(path, False)
    assert (users.tolist(), items.to_pylist()) == ([2, 1], ["a", "b"])
    assert parsed(Reading, "--no-users --no-ratings").history(path, None) == ["a", "b", "c"]


def test_catalogue(write):
    assert parsed(CatalogOptions, "").read() is None
    path = write('k;n;g;p\n1;"A;B C;2\n')
    line = "--items-id-column k --title-column n --genres-column g --number-column p"
    options = parsed(CatalogOptions, f"--items {path} {line} --items-no-quotes")
    catalog = options.read()
    assert (catalog.titles([1])[0], catalog.genres, options.paths) == ('"A', ["B C"], [path])
