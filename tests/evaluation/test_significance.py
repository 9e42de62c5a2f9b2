"""Intervals, paired tests, groups and typeset tables."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import funkrec as fr
from funkrec import cli
from funkrec.evaluation import significance
from funkrec.evaluation.metrics import Metric
from funkrec.synthetic import generate

ODD_NAME = "a|b_c & $x$ <i>\\input{y}"


@pytest.fixture(scope="module")
def parts():
    return fr.Ratings(*generate(500, 300, 15_000)).split(0.3)


@pytest.fixture(scope="module")
def table(parts):
    models = {
        "ranking": fr.FunkSVD(objective="ranking"),
        ODD_NAME: fr.Baseline(),
        "knn": fr.ItemKNN(),
    }
    return fr.compare(models, parts[0], test=parts[1], metrics=["rmse", "ndcg@10", "coverage@10"])


def test_users_results_add_up_and_the_tests_are_scipys(table):
    users = (
        table.per_user().to_frame("pandas").pivot(index="user", columns="model", values="ndcg@10")
    )
    users = users.dropna()[table["model"]]
    np.testing.assert_allclose(users.mean(), table["ndcg@10"])
    best = users.mean().idxmax()
    plain = pd.Series(
        {(a, b): stats.ttest_rel(users[a], users[b]).pvalue for a, b in combinations(users, 2)}
    )
    corrected = (plain.sort_values() * [3, 2, 1]).cummax().clip(upper=1)
    expected = [corrected.get((one, best), corrected.get((best, one), np.nan)) for one in users]
    np.testing.assert_allclose(table["ndcg@10_p"], expected, rtol=1e-6)
    ends = stats.bootstrap([users[best]], np.mean, method="percentile", rng=0).confidence_interval
    row = table[list(users).index(best)]
    assert (row.ndcg_at_10_low, row.ndcg_at_10_high) == pytest.approx(tuple(ends), abs=0.003)
    assert (table["coverage@10_low"] < table["coverage@10"]).all()


@pytest.mark.parametrize("users", [150, 2500])
def test_intervals_and_tests_keep_their_level_where_users_differ(users, random):
    held, rejected = [], []
    for seed in range(100):
        counts, scales = random.integers(1, 30, users), random.uniform(0.5, 1.5, users)
        these, those = (np.array([scales * random.chisquare(counts), counts]) for _ in range(2))
        low, high = (these[0].sum() / counts.sum()) ** 0.5 + significance.reach_of(
            these, Metric("rmse", 0), seed
        )
        held.append(low < 1 < high)
        rejected.append(significance.paired_p(these, those) < 0.05)
    assert 0.88 <= np.mean(held) < 1
    assert 0 < np.mean(rejected) <= 0.11


@pytest.mark.parametrize("models", [5, 10])
def test_equal_models_get_a_star_in_at_most_a_twentieth_of_tables(models, random):
    stars = []
    for _ in range(600):
        sums = [np.array([random.random(50), np.ones(50)]) for _ in range(models)]
        best = int(np.argmax([one[0].sum() for one in sums]))
        stars.append(np.nanmin(significance.against_best(sums, best)) < 0.05)
    assert 0.01 < np.mean(stars) < 0.06


def test_coverage_has_one_denominator(parts):
    train, test = parts
    catalog = fr.read_items({"item": range(1000), "genres": ["a"] * 1000})
    model = fr.KnowledgeBased(catalog).fit(train)
    listed = set(model.recommend(test.subset(test.values >= 4).user_ids).items)
    expected = len(listed & set(train.item_ids)) / len(train.item_ids)
    assert fr.evaluate(model, test, ["coverage@10"])["coverage@10"] == pytest.approx(expected)


def test_control_characters_are_written_out(parts):
    table = fr.compare({"a\x1b[2Jb": fr.Baseline()}, parts[0], test=parts[1])
    top = fr.Popular().fit(fr.Ratings([1], ["\x1b]0;x\x07\x9b"])).recommend(2)
    for text in (table.to_markdown(), table.to_latex(), repr(table), repr(top)):
        assert "x1b" in text and text.replace("\n", "").isprintable()


def test_groups_are_the_figures_of_their_own_test_rows(parts):
    train, test = parts
    model, metrics = fr.FunkSVD(rank=4).fit(train), ["rmse", "recall@10"]
    report = fr.report(model, test, metrics)
    activity = pd.Series(train.users).value_counts().reindex(test.users, fill_value=0).to_numpy()
    counts = pd.Series(train.items).value_counts()
    least = [counts[counts.cumsum() >= share * len(train)].iloc[0] for share in (1 / 3, 2 / 3)]
    popularity = counts.reindex(test.items, fill_value=0).to_numpy()
    groups = np.select(
        [popularity >= one for one in [*least, 1]], ["head", "middle", "tail"], "new"
    )

    def within(label):
        low, _, high = label.partition(" to ")
        return (int(low) <= activity) & (activity <= int(high or low))

    masks = [within(row.activity) for row in report.by_activity()]
    assert (np.sum(masks, axis=0) == 1).all()
    masks += [groups == row.items for row in report.by_popularity()]
    for row, mask in zip([*report.by_activity(), *report.by_popularity()], masks, strict=True):
        if test.values[mask].max() >= 4:
            expected = fr.evaluate(model, test.subset(mask), metrics)
            assert (row.rmse, row.recall_at_10) == pytest.approx(
                [expected[name] for name in metrics]
            )


def test_typeset_tables_keep_names_as_text(table, tmp_path):
    page = MarkdownIt().enable("table").render(table.to_markdown())
    assert "<td>a|b_c &amp; $x$ &lt;i&gt;\\input{y}</td>" in page
    assert f"<strong>{table['ndcg@10'].max():.4f}</strong>" in page
    latex = table.to_latex()
    assert (
        r"a\textbar{}b\_c \& \$x\$ \textless{}i\textgreater{}\textbackslash{}input\{y\} & " in latex
    )
    for text in (page, latex):
        assert "a given test set; seen items left out; seed 0; relevant from 4" in text
        assert f"funkrec {fr.__version__}, numpy {np.__version__}" in text
    assert "*" in repr(table)
    (bars,) = fr.plots.intervals(table, tmp_path / "plot.png").axes[1].collections
    ends = np.column_stack([table["ndcg@10_low"], table["ndcg@10_high"]])
    np.testing.assert_allclose(np.array(bars.get_segments())[:, :, 0], ends)


def test_the_command_line(parts, tmp_path, monkeypatch, capsys):
    def run(command, status=0):
        assert cli.run(command.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    for part, name in zip(parts, ("u1.base", "u1.test"), strict=True):
        part.to_frame("pandas").to_csv(name, sep="\t", header=False, index=False)
    expected = fr.evaluate(fr.Baseline().fit(parts[0]), parts[1], ["ndcg@10"])["ndcg@10"]
    run("train u1.base -m baseline -o model")
    run("recommend model --all -o lists.csv")
    for judged in (
        "u1.base -m baseline",
        "model",
        "--lists lists.csv",
        "u1.base --lists lists.csv",
    ):
        run(f"evaluate {judged} --test u1.test --metric ndcg@10 -o out.csv --per-user users.csv")
        row = pd.read_csv("out.csv").iloc[0]
        assert row["low"] < row["value"] < row["high"]
        assert row["value"] == pytest.approx(
            expected, abs=0.002
        )  # strangers have no list in a file
        assert pd.read_csv("users.csv")["ndcg@10"].mean() == pytest.approx(row["value"])
    assert "pooled" in run("evaluate u1.base u1.test -m baseline").err
    assert "nothing to split" in run("evaluate model u1.test --folds 3", 1).err
    compare = "compare u1.base --models baseline,popular"
    run(f"{compare} --test u1.test --lists lists.csv -o table.tex --plot plot.png")
    assert "lists.csv & " in (tmp_path / "table.tex").read_text()
    assert (
        "the 5-core; 10 % of the users"
        in run(f"{compare} --core 5 --split new-users --format markdown").out
    )
    assert "head,baseline" in run(f"{compare} --by popularity").out
    assert "Train with" in run("tune u1.base --test u1.test --trials 2").err


class Constant(fr.Model):
    level: float

    def learn(self, ratings) -> None:
        return None

    def rate(self, query, items):
        raise NotImplementedError

    def rate_pairs(self, users, items):
        return np.full(len(users), self.level, np.float32)


def test_the_test_weighs_folds_as_the_figure_does():
    """Each model wins one fold by as much, though one fold has ten times the rows."""
    users = np.arange(1120)
    times = np.select([users < 20, users < 1020], [0, 1], 2)
    ratings = fr.Ratings(users, users, np.where(times == 2, 5, 1), times, scale=(1, 5))
    judged = {name: Constant(level=level) for name, level in [("low", 2.9), ("high", 3.2)]}
    table = fr.compare(judged, ratings, metrics=["mae"], by="time", at=[1, 2])
    assert table["mae"] == pytest.approx([2, 2])
    assert np.nanmin(table["mae_p"]) > 0.5
