"""Models written outside the package, the manual's first."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pytest
from scipy import sparse
from support import ROOT

import funkrec as fr
from funkrec.testing import ModelContract

PAGE = (ROOT / "docs/adding-a-model.md").read_text(encoding="utf-8")
EASE_SOURCE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
manual = sys.modules["manual"] = ModuleType("manual")
exec(EASE_SOURCE, vars(manual))


@dataclass
class Means:
    by_item: np.ndarray
    notes: dict[str, tuple[int, str]]
    links: sparse.csr_array | None = None


class ItemMeans(fr.Model):
    """Writes `rate`, and the same line for everyone."""

    def learn(self, ratings) -> Means:
        means = self.trainset.item_means(np.arange(len(ratings.item_ids)))
        return Means(means, {"$tensor": (1, "a")}, ratings.to_sparse())

    def rate(self, query, items):
        return self.state.by_item[items]


class Latest(fr.Model):
    """Lists what lies just above a person's latest item."""

    traits = fr.Traits(reads_order=True)

    def learn(self, ratings) -> None:
        pass

    def score(self, query, items):
        rows = query.sequences or query.preferences
        latest = rows.columns[rows.offsets[1:] - 1, None]
        return -((np.arange(rows.width)[items] - latest) % rows.width)


class TestEASE(ModelContract):
    def make(self, items):
        return manual.EASE()


class TestItemMeans(ModelContract):
    def make(self, items):
        return ItemMeans()


class TestLatest(ModelContract):
    def make(self, items):
        return Latest()


def test_ease_is_short_and_solves_its_regression():
    assert len(EASE_SOURCE.splitlines()) < 40
    chosen = np.random.default_rng(0).random((30, 8)) < 0.4
    model = manual.EASE(penalty=5).fit(fr.Ratings(*np.nonzero(chosen)))
    others = chosen[:, 1:].astype(float)
    ridge = np.linalg.solve(others.T @ others + 5 * np.eye(7), others.T @ chosen[:, 0])
    np.testing.assert_allclose(model.weights[:, 0], [0, *ridge], atol=1e-5)


def test_its_options_can_be_tuned(small):
    assert fr.tune(manual.EASE(), small, trials=6).penalty != manual.EASE.penalty


def test_order_follows_times_then_rows_and_survives_a_file(tmp_path):
    log = fr.Ratings(
        [1, 1, 1, 1, 2, 2, 3, 3], [4, 0, 2, 4, 5, 1, 3, 6], times=[1, 9, 5, 3, 2, 2, 0, 0]
    )
    Latest().fit(log).save(tmp_path / "model")
    model = fr.load(tmp_path / "model", mmap=True)
    assert model.recommend([1, 2], 1, exclude_seen=False).items.tolist() == [0, 1]
    assert model.recommend_for([5, 2, 5], 1, exclude_seen=False).items.tolist() == [5]
    assert model.recommend_for(log, 1, exclude_seen=False).items.tolist() == [0, 1, 6]


def test_a_state_keeps_its_types(small, tmp_path):
    ItemMeans().fit(small).save(tmp_path / "model")
    state = fr.load(tmp_path / "model").state
    assert state.notes == {"$tensor": (1, "a")}
    assert (state.links != small.to_sparse()).nnz == 0


def test_mistakes_are_named(small, tmp_path):
    class Untyped(ItemMeans):
        def learn(self, ratings):
            return super().learn(ratings)

        def rate(self, query, items):
            return np.zeros((2, 3))

    model = Untyped().fit(small)
    with pytest.raises(TypeError, match="return type"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"must give 1 x 88 scores, and gave the shape \(2, 3\)"):
        model.recommend(1, rank_by="rating")
    with pytest.raises(ValueError, match="cannot be saved without"):
        manual.EASE().fit(small).save(tmp_path / "model", seen=False)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match="cannot have an __init__"):
        type("Classic", (fr.Model,), {"__init__": lambda self: None})


def test_an_entry_point_brings_the_command_line(small, tmp_path):
    def funkrec(line):
        command = [sys.executable, "-P", "-m", "funkrec", *line.split()]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    small.to_frame().to_csv(tmp_path / "ratings.csv", index=False)
    (tmp_path / "ease.py").write_text("import pandas\n" + EASE_SOURCE)
    (tmp_path / "ease-1.dist-info").mkdir()
    (tmp_path / "ease-1.dist-info/METADATA").write_text("Name: ease\nVersion: 1\n")
    declared = tmp_path / "ease-1.dist-info/entry_points.txt"
    declared.write_text("[funkrec.models]\nease = ease:EASE\n")
    assert "ndcg@10" in funkrec("train ratings.csv -m ease --set penalty=9 -o model").stdout
    best = manual.EASE(penalty=9).fit(small).recommend(1).items[0]
    assert funkrec("recommend model -u 1").stdout.splitlines()[1].startswith(f"1,{best},")
    declared.unlink()  # the module is still there, but a file cannot have it imported
    assert "'EASE', which is unknown here" in funkrec("recommend model -u 1").stderr


def test_a_model_keeps_its_own_names_and_errors_and_cannot_change_the_ratings(small, tmp_path):
    @dataclass
    class Spread:
        deviation: np.ndarray

    class Centring(ItemMeans):
        def learn(self, ratings) -> Spread:
            matrix = self.trainset.targets.to_scipy()
            matrix.data -= 3
            return Spread(matrix.data)

        @property
        def broken(self):
            return self.typo

    model = Centring().fit(small)
    np.testing.assert_array_equal(model.deviation + 3, small.values)
    with pytest.raises(AttributeError, match="typo"):
        model.broken  # noqa: B018
    ItemMeans().fit(small).save(tmp_path / "model")
    type("ItemMeans", (ItemMeans,), {"__module__": "elsewhere"})
    assert type(fr.load(tmp_path / "model")) is ItemMeans
