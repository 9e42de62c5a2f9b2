"""A blend's weights, from how it ranks held-out events."""

from dataclasses import dataclass, replace

import numpy as np

from funkrec import kernels
from funkrec.core.parallel import parallel_map
from funkrec.evaluation.metrics import ndcg as ndcg_of
from funkrec.linalg.csr import CSR
from funkrec.linalg.products import add_product, contains, times_dense, values_at
from funkrec.models.blend import repeats
from funkrec.models.blend.blend import Blend
from funkrec.models.blend.holdout import Lesson
from funkrec.models.blend.people import People
from funkrec.models.blend.signals import Signals, profiles
from funkrec.models.blend.softmax import Examples, fit_softmax
from funkrec.models.blend.terms import contexts, weights_in
from funkrec.ranking.ranker import score_spans

CANDIDATES = 50
FIRST_SHARE = 0.2
FEW_PEOPLE = 1000  # of each lesson, where a rough answer will do


@dataclass(frozen=True)
class Contribution:
    """What a signal gave on the held-out events."""

    share: float  # of the spread in the scores of the blend's best candidates
    ndcg: float  # at 10, when it lists alone


def learn(
    prior: Blend, lessons: list[Lesson], threads: int | None
) -> tuple[Blend, dict[str, Contribution]]:
    """A few people's lists under the prior give a first blend, whose own lists give the last."""
    blend, report = prior, {}
    if prior.terms:
        first = Examples.joined([_examples(prior, one, FEW_PEOPLE, threads) for one in lessons])
        blend = _fitted(prior, prior, first, threads)
        second = Examples.joined([_examples(blend, one, None, threads) for one in lessons])
        # The first lists stay in: without their mistakes, nothing would hold those weights down.
        both = Examples.joined([replace(first, shares=first.shares * FIRST_SHARE), second])
        blend = _fitted(prior, blend, both, threads)
        if len(second.hits):
            report = _report(blend, prior, second, lessons[0], threads)
    if blend.repeats is not None:
        blend = replace(blend, repeats=_repeat_weights(blend, lessons, threads))
    return blend, report


def _fitted(prior: Blend, start: Blend, examples: Examples, threads: int | None) -> Blend:
    if not len(examples.hits):
        return start
    centre, first = ((blend.coefficients, blend.gain) for blend in (prior, start))
    found = fit_softmax(examples, centre, first, prior.is_free, _tables(prior), threads)
    return Blend(prior.signals, *found, prior.repeats)


def _tables(blend: Blend) -> int:
    return sum(term.kind == "table" for term in blend.terms)


def _best(scores: np.ndarray, n: int = CANDIDATES) -> np.ndarray:
    best = np.empty((len(scores), min(n, scores.shape[1])), np.int32)
    kernels.scoring.select_best(scores, best, np.empty(best.shape, np.float32))
    return best


def _examples(blend: Blend, lesson: Lesson, most: int | None, threads: int | None) -> Examples:
    """The terms of the best unseen items, for the people with a held-out item among them."""
    people, signals = min(len(lesson.query), most or len(lesson.query)), blend.signals
    blend = replace(blend, repeats=None)

    def part(at: slice) -> Examples:
        rows = np.arange(at.start, at.stop, dtype=np.int32)
        query, wanted = lesson.query.take(rows), lesson.wanted.take(rows)
        history, scores = query.history, blend.score(query)
        scores[history.rows_at(), history.columns] = np.finfo(np.float32).min
        candidates = _best(scores)
        is_new = ~contains(history, candidates)
        hits = contains(wanted, candidates) & is_new
        kept = np.flatnonzero(hits.any(axis=1))
        query = query.take(kept)
        return Examples(
            _features(signals, query, candidates[kept]),
            contexts(query, signals),
            hits[kept],
            wanted.row_counts()[kept],
            np.full(len(kept), lesson.weight / people),
            is_new[kept],
        )

    return Examples.joined(parallel_map(part, score_spans(people, signals.width), threads))


def _features(signals: Signals, query: People, candidates: np.ndarray) -> np.ndarray:
    """The unweighted terms, in the order of `terms_of`."""
    picks = [query.history.with_values(line) for line in profiles(query, signals.is_ordered)]
    lines = [
        add_product(pick, table, np.zeros(candidates.shape, np.float32), candidates)
        for table in signals.tables.values()
        for pick in picks
    ]
    sides = [
        ([times_dense(pick, rows) for pick in picks], rows) for rows in signals.embeddings.values()
    ]
    if signals.factors is not None:
        sides.append(([signals.factors.fold_in(query.history)], signals.factors.item_factors))
    for vectors, rows in sides:
        lines += list(np.einsum("lpk,pck->lpc", vectors, rows[candidates]))
    lines += [line[candidates] for columns in signals.all_offsets.values() for line in columns.T]
    return np.stack(lines, axis=1)


def _repeat_weights(blend: Blend, lessons: list[Lesson], threads: int | None) -> np.ndarray:
    """How seen items compete with new ones. The order of the new ones stays as it is."""
    base, parts = replace(blend, repeats=None), []
    for lesson in lessons:
        people = min(len(lesson.query), FEW_PEOPLE)
        seen, wanted = (
            rows.take(np.arange(people, dtype=np.int32))
            for rows in (lesson.query.history, lesson.wanted)
        )
        if np.isin(_keys(wanted), _keys(seen)).any():
            for at in score_spans(people, blend.signals.width):
                rows = np.arange(at.start, at.stop, dtype=np.int32)
                inputs = lesson.query.take(rows), lesson.wanted.take(rows), lesson.weight / people
                parts.append(_repeat_examples(base, *inputs))
    if not any(part.hits.any() for part in parts):
        return repeats.FIXED_WEIGHTS
    prior = np.append(1, repeats.FIXED_WEIGHTS)[:, None], 1.0
    is_free = np.ones(len(prior[0]), bool)
    found, _ = fit_softmax(Examples.joined(parts), prior, prior, is_free, 0, threads)
    return found[1:, 0] / max(found[0, 0], 0.1)  # in the units of the first feature, the score


def _keys(rows: CSR) -> np.ndarray:
    return rows.rows_at().astype(np.int64) * rows.width + rows.columns


def _repeat_examples(base: Blend, query: People, wanted: CSR, share: float) -> Examples:
    history, scores = query.history, base.score(query)
    features = repeats.repeat_features(query, base.signals.trend)
    favoured = scores.copy()
    favoured[history.rows_at(), history.columns] += 2 + features[1]
    candidates = _best(favoured)
    lines = [np.take_along_axis(scores, candidates, axis=1)]
    lines += [values_at(history.with_values(values), candidates) for values in features]
    hits, ones = contains(wanted, candidates), np.ones(len(query))
    inputs = np.stack(lines, axis=1), ones[:, None], hits, wanted.row_counts()
    return Examples(*inputs, share * ones, np.ones_like(hits))


def _report(
    blend: Blend, prior: Blend, examples: Examples, lesson: Lesson, threads: int | None
) -> dict[str, Contribution]:
    weights = weights_in(examples.context, blend.coefficients, blend.is_free)
    owners = np.array([term.signal for term in blend.terms])

    def scores(is_on: np.ndarray) -> np.ndarray:
        return examples.scores(weights * is_on[:, None], blend.gain, _tables(blend))[0]

    whole, names = scores(owners != ""), blend.signal_names
    spreads = np.array(
        [np.sum((whole - scores(owners != name)).std(axis=1) * examples.shares) for name in names]
    )
    rivals = [*map(prior.alone, names), replace(blend, repeats=None)]
    figures = parallel_map(lambda one: _ndcg(one, lesson), rivals, threads)
    shares = [*(spreads / (spreads.sum() or 1)).tolist(), 1.0]
    return dict(zip([*names, "together"], map(Contribution, shares, figures), strict=True))


def _ndcg(blend: Blend, lesson: Lesson, k: int = 10) -> float:
    """Among all unseen items, for a few of the people who went on to choose one."""
    gains = []
    for at in score_spans(min(len(lesson.query), FEW_PEOPLE), blend.signals.width):
        rows = np.arange(at.start, at.stop, dtype=np.int32)
        query, wanted = lesson.query.take(rows), lesson.wanted.take(rows)
        wanted = wanted.where(~np.isin(_keys(wanted), _keys(query.history)))
        scores = blend.score(query)
        scores[query.history.rows_at(), query.history.columns] = np.finfo(np.float32).min
        hits, counts = contains(wanted, _best(scores, k)), wanted.row_counts()
        if counts.any():
            gains += ndcg_of(hits[counts > 0], counts[counts > 0], k).tolist()
    return float(np.mean(gains or 0))
