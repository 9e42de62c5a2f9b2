"""`fit_blend`: weights from held-out events, and then signals from all of them."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

import numpy as np

from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings
from funkrec.linalg.csr import CSR
from funkrec.models.blend import repeats
from funkrec.models.blend.blend import Blend
from funkrec.models.blend.factors import FoldIn
from funkrec.models.blend.holdout import Kind, Log, hold_out
from funkrec.models.blend.learning import Contribution, learn
from funkrec.models.blend.learnt import Learnt
from funkrec.models.blend.people import People
from funkrec.models.blend.regression import head_items
from funkrec.models.blend.signals import SIGNALS, Signals, build_signals, content_signals
from funkrec.models.blend.terms import CONTEXTS, terms_of
from funkrec.models.blend.trend import Trend
from funkrec.models.funksvd import FunkSVD

STAND_IN_EPOCHS = 15
MOST_STEPS = 12  # for the progress bar
FEWEST_PEOPLE = 30  # with held-out events, below which the weights stay fixed
SHORT = 16  # pairs a person
# The fixed weights, which are also the prior of the learnt ones.
WEIGHTS = {"table": 8.0, "embedding": 0.5, "factors": 2.0}
OFFSET_WEIGHTS = {"popularity": 0.1, "trend": 0.2, "factors": 2.0}


def fit_blend(
    ratings: Ratings,
    ranking_model: FunkSVD,
    features: CSR | None,
    names: Collection[str],
    kind: Kind | None,
) -> Learnt:
    """It takes its seed and threads from the ranking model, which has learnt all the ratings."""
    seed, threads, trainset = ranking_model.seed, ranking_model.threads, ranking_model.trainset
    random, width = np.random.default_rng(seed), trainset.shape[1]
    log = Log.of(ratings, trainset, random)
    if log.times is None and log.pairs.size > SHORT * log.pairs.height and len(names) > 1:
        # Long histories without an order leave the walk no gaps for a smoother signal to fill.
        names = set(names) - {"low-pass"}
    head = head_items(log.pairs)
    shared = content_signals(features if "content" in names else None, width, seed, threads)

    def fixed(people: People, factors: FoldIn | None, until: float) -> Blend:
        trend = None
        if log.timeline and "trend" in names and kind in (None, "latest"):
            past = log.timeline[: np.searchsorted(np.asarray(log.timeline.times), until, "right")]
            is_liked = log.preferences[log.pairs.locate(past.user_indices, past.item_indices)] > 0
            trend = Trend.of(past.item_indices[is_liked], past.times, width)
        given = replace(shared, factors=factors, trend=trend)
        return fixed_blend(build_signals(people, names, given, head, seed, threads, step), names)

    def stand_in(people: People) -> FoldIn | None:
        """Factors like the ranking model's, from what is not held out, in less time."""
        if "factors" not in names:
            return None
        step("factors")
        quick = replace(ranking_model, epochs=min(ranking_model.epochs, STAND_IN_EPOCHS))
        return FoldIn(quick.fit(log.ratings_of(people, ratings)))

    def trial() -> tuple[dict, dict[str, Contribution]]:
        people, lessons, cut = hold_out(log, kind, random)
        if sum(len(lesson.query) for lesson in lessons) < FEWEST_PEOPLE:
            return {}, {}
        prior = fixed(people, stand_in(people), cut)
        step("weights")
        blend, report = learn(prior, lessons, threads)
        return {name: vars(blend)[name] for name in ("coefficients", "gain", "repeats")}, report

    def step(name: str) -> None:
        progress.show(next(steps), name)

    steps = count()
    with Progress("Blending", MOST_STEPS) as progress:
        weights, report = trial()
        factors = FoldIn(ranking_model) if "factors" in names else None
        blend = replace(fixed(log.histories(), factors, np.inf), **weights)
    saved = replace(blend, signals=replace(blend.signals, factors=None))
    return Learnt(saved, factors is not None, kind, report, log.share, np.empty(0, np.int32))


def fixed_blend(signals: Signals, names: Collection[str] = SIGNALS) -> Blend:
    terms = terms_of(signals)
    coefficients = np.zeros((len(terms), CONTEXTS))
    coefficients[:, 0] = [
        OFFSET_WEIGHTS[term.signal] if term.kind == "offset" else np.log(WEIGHTS[term.kind])
        for term in terms
    ]
    return Blend(signals, coefficients, 1.0, repeats.FIXED_WEIGHTS if "repeats" in names else None)
