"""A blend's weights for each task, from how it ranks the validation sets."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from funkrec.core.parallel import parallel_map, spans
from funkrec.evaluation.metrics import ndcg
from funkrec.linalg.csr import CSR
from funkrec.linalg.products import contains, values_at
from funkrec.models.hybrid.blend import Contribution, Weights
from funkrec.models.hybrid.scoring import CONTEXTS, Evidence, Scorer
from funkrec.models.hybrid.softmax import FINE, ROUGH, Examples, fit_softmax, weights_in
from funkrec.models.hybrid.terms import ModelTerms, ScoreTerms, Users
from funkrec.models.hybrid.validation import MOST_USERS, Holdout
from funkrec.ranking.query import Query, Task
from funkrec.ranking.ranker import MOST_SCORES, select_best
from funkrec.signals import Log, Repeats
from funkrec.signals.repeats import PRIOR_WEIGHTS

CANDIDATES = 80
CHUNK_USERS = 256
FIRST_SHARE = 0.2  # of the examples from the recommendations under the prior
FEW_USERS = 1000  # of each validation set, where a rough answer will do
FOR_OTHER_TASKS = 4000  # users of each set that the default task does not rest on
ENOUGH_USERS = 300  # with fewer, a validation set counts for less than its share
SHORTENED_SHARE = 0.15
LONG_HISTORY = 20  # items: without a clock, only such histories' random pairs count for "next"
# The task that each kind of held-out event stands for, and how much each counts for "next".
# Random pairs keep that from trusting only what continues a basket or a session.
TASKS: dict[Holdout, Task] = {"latest": "next", "last": "last", "random": "missing"}
SHARES_IN_NEXT: dict[Holdout, float] = {"latest": 1.0, "last": 0.1, "random": 0.05}


class ValidationSet(NamedTuple):
    """Users as they were before their events were held out, and those events' items."""

    kind: Holdout
    users: Users
    wanted: CSR
    share: float

    @property
    def weight(self) -> float:
        return self.share * min(len(self.users) / ENOUGH_USERS, 1)

    def chunks(self, most: int, width: int) -> list["ValidationSet"]:
        """Its first users, a few at a time. Each chunk's share is that of one of its users."""
        count, size = min(len(self.users), most), min(CHUNK_USERS, MOST_SCORES // width + 1)
        rows = [np.arange(at.start, at.stop, dtype=np.int32) for at in spans(count, size)]
        share = self.weight / count
        return [
            ValidationSet(self.kind, self.users.take(some), self.wanted.take(some), share)
            for some in rows
        ]


def validation_sets(
    evidence: Evidence, log: Log, held_out: dict[Holdout, CSR]
) -> list[ValidationSet]:
    random, found = np.random.default_rng(log.seed), []
    for kind, wanted in held_out.items():
        rows = np.flatnonzero(wanted.row_counts() * log.trainset.user_counts.whole)
        rows = random.permutation(rows)[:MOST_USERS].astype(np.int32)
        histories = log.histories_of(rows)
        users = evidence.users_with(histories, Query(log.trainset, rows))
        found.append(ValidationSet(kind, users, wanted.take(rows), 1))
        if evidence.of_kind(ModelTerms):
            continue  # a model may know only the users that it was fitted on
        # A history's last few items stand for a visitor who has only just come.
        few = rows[: max(len(rows) // 4, ENOUGH_USERS)]
        histories = histories if log.is_ordered else histories.shuffled(random)
        short = histories.take(np.arange(len(few)), random.geometric(0.5, len(few)))
        visitors = evidence.users_with(replace(short, times=None), None)
        found.append(ValidationSet(kind, visitors, wanted.take(few), SHORTENED_SHARE))
    return [one for one in found if len(one.users)]


def prior_weights(evidence: Evidence, task: Task) -> Weights:
    """The weights for too little data, and what the learnt ones are drawn towards."""
    coefficients: dict[str, np.ndarray] = {}
    cold: dict[str, float] = {}
    has_others = any(part.signal.needs != "clock" for part in evidence.blend.parts)
    for terms in evidence.terms:
        signal, first = terms.part.signal, np.log(terms.prior)
        if isinstance(terms, ScoreTerms):
            is_off = signal.needs == "clock" and task != "next" and has_others
            first = 0 if is_off else terms.prior
            cold |= {} if is_off else dict(zip(terms.names, signal._cold_weights, strict=False))
        coefficients |= dict.fromkeys(terms.names, first * np.eye(CONTEXTS)[0])
    has_repeats = any(isinstance(part.signal, Repeats) for part in evidence.blend.parts)
    return Weights(coefficients, cold, 1.0, PRIOR_WEIGHTS if has_repeats else None)


@dataclass(frozen=True)
class Learner:
    """A few users' recommendations under the prior give first weights, whose own give the last."""

    evidence: Evidence
    sets: list[ValidationSet]
    threads: int | None

    def learn(self, tasks: list[Task]) -> tuple[dict[str, Weights], dict[str, Contribution]]:
        """Also returns what each signal gave for the first task."""
        priors = {task: prior_weights(self.evidence, task) for task in tasks}
        weights, report = dict(priors), {}
        if self.evidence.terms:
            first = self._examples(priors, FEW_USERS)
            for task, prior in priors.items():
                weights[task] = self._fitted(prior, prior, self._mix(task, first), ROUGH)
            second = self._examples(weights, MOST_USERS)
            for task, prior in priors.items():
                # The first stay in: without their mistakes, nothing would hold those weights down.
                earlier = [part.scaled(FIRST_SHARE) for part in self._mix(task, first)]
                both = earlier + self._mix(task, second)
                weights[task] = self._fitted(prior, weights[task], both, FINE)
            if len((examples := second[0]).hits):
                report = self._report(priors[tasks[0]], weights[tasks[0]], examples)
        for task, found in weights.items():
            if found.repeats is not None:
                weights[task] = replace(found, repeats=self._repeat_weights(task, found))
        return {str(task): found for task, found in weights.items()}, report

    def _share(self, task: Task, one: ValidationSet) -> float:
        """How much a validation set counts for a task."""
        if task != "next":
            return float(TASKS[one.kind] == task)
        is_shortened = one.share < 1
        return 0 if one.kind == "random" and is_shortened else SHARES_IN_NEXT[one.kind]

    def _mix(self, task: Task, examples: list[Examples]) -> list[Examples]:
        if task == "next" and self.sets[0].kind == "last":
            examples = [
                _of_long_histories(found) if one.kind == "random" else found
                for one, found in zip(self.sets, examples, strict=True)
            ]
        most = max(self._share(task, one) * one.weight for one in self.sets)
        return [
            _thinned(found, share / most).scaled(share)
            for one, found in zip(self.sets, examples, strict=True)
            if (share := self._share(task, one))
        ]

    def _examples(self, weights: dict[Task, Weights], most: int) -> list[Examples]:
        """For each validation set, among the best items by the weights of its own task."""
        found = []
        for one in self.sets:
            own = weights.get(TASKS[one.kind]) or next(iter(weights.values()))
            scorer = Scorer(self.evidence, replace(own, repeats=None))
            is_main = one.kind == self.sets[0].kind
            chunks = one.chunks(
                most if is_main else min(most, FOR_OTHER_TASKS), self.evidence.trainset.shape[1]
            )
            parts = parallel_map(partial(_examples, scorer), chunks, self.threads)
            found.append(Examples.joined(parts))
        return found

    def _fitted(
        self, prior: Weights, start: Weights, parts: list[Examples], tolerance: float
    ) -> Weights:
        if not any(len(part.hits) for part in parts):
            return start
        evidence, examples = self.evidence, Examples.joined(parts)
        centre, first = ((Scorer(evidence, one).coefficients, one.gain) for one in (prior, start))
        coefficients, gain = fit_softmax(
            examples, centre, first, evidence.is_free, evidence.saturating, self.threads, tolerance
        )
        by_term = dict(zip(evidence.names, coefficients, strict=True))
        return replace(prior, coefficients=by_term, gain=gain)

    def _repeat_weights(self, task: Task, weights: Weights) -> np.ndarray:
        """How seen items compete with new ones. The order of the new ones stays as it is."""
        scorer, parts = Scorer(self.evidence, replace(weights, repeats=None)), []
        for one in self.sets:
            if (share := self._share(task, one)) and _is_seen(one.wanted, one.users).any():
                chunks = one.chunks(FEW_USERS, self.evidence.trainset.shape[1])
                found = parallel_map(
                    lambda chunk: _repeat_examples(scorer, chunk), chunks, self.threads
                )
                parts += [examples.scaled(share) for examples in found]
        if not any(part.hits.any() for part in parts):
            return PRIOR_WEIGHTS
        prior = np.append(1, PRIOR_WEIGHTS)[:, None], 1.0
        is_free = np.ones(len(prior[0]), bool)
        found_weights, _ = fit_softmax(
            Examples.joined(parts), prior, prior, is_free, 0, self.threads
        )
        # In the units of the first feature, which is the score.
        return found_weights[1:, 0] / max(found_weights[0, 0], 0.1)

    def _report(
        self, prior: Weights, weights: Weights, examples: Examples
    ) -> dict[str, Contribution]:
        evidence, scorer = self.evidence, Scorer(self.evidence, replace(weights, repeats=None))
        by_user = weights_in(examples.context, scorer.coefficients, evidence.is_free)

        def scores(is_on: np.ndarray) -> np.ndarray:
            return examples.scores(by_user * is_on[:, None], weights.gain, evidence.saturating)

        whole, names = (
            scores(evidence.signals != ""),
            list(dict.fromkeys(evidence.signals.tolist())),
        )
        losses = [(whole - scores(evidence.signals != name)).std(axis=1) for name in names]
        spreads = np.array([np.sum(loss * examples.shares) for loss in losses])
        shares = [*(spreads / (spreads.sum() or 1)).tolist(), 1.0]
        rivals = [Scorer(evidence.only(name), replace(prior, repeats=None)) for name in names]
        chunks = [
            chunk._replace(wanted=chunk.wanted.where(~_is_seen(chunk.wanted, chunk.users)))
            for chunk in self.sets[0].chunks(FEW_USERS, evidence.trainset.shape[1])
        ]
        figures = parallel_map(lambda rival: _ndcg(rival, chunks), [*rivals, scorer], self.threads)
        return dict(zip([*names, "together"], map(Contribution, shares, figures), strict=True))


def _of_long_histories(examples: Examples) -> Examples:
    log_lengths = examples.context[:, 1]  # as `Evidence.contexts` has them
    return examples.take(log_lengths > np.log(LONG_HISTORY / 10))


def _thinned(examples: Examples, importance: float) -> Examples:
    """Fewer of those that count for little, each standing for more."""
    size = len(examples.hits)
    kept = min(max(int(size * importance), ENOUGH_USERS), size)
    return examples if kept == size else examples.take(slice(kept)).scaled(size / kept)


def _best(scores: np.ndarray, n: int) -> np.ndarray:
    return select_best(lambda at: scores[at], len(scores), scores.shape[1], n, 1)[0]


def _best_unseen(scorer: Scorer, users: Users, n: int) -> np.ndarray:
    """Seen items come last, and so fill up the line of a user who has seen nearly all."""
    scores_of, seen = scorer.scores_by_span(users), users.histories.preferences

    def unseen(at: slice) -> np.ndarray:
        scores, entries = scores_of(at), slice(seen.offsets[at.start], seen.offsets[at.stop])
        scores[seen.rows_at(entries) - at.start, seen.columns[entries]] = np.finfo(np.float32).min
        return scores

    return select_best(unseen, len(users), scorer.index.width, n, 1)[0]


def _is_seen(wanted: CSR, users: Users) -> np.ndarray:
    def keys(rows: CSR) -> np.ndarray:
        return rows.rows_at().astype(np.int64) << 32 | rows.columns

    return np.isin(keys(wanted), keys(users.histories.preferences))


def _examples(scorer: Scorer, chunk: ValidationSet) -> Examples:
    """The terms of the best unseen items, for the users with a held-out item among them."""
    evidence, wanted = scorer.evidence, chunk.wanted
    candidates = _best_unseen(scorer, chunk.users, CANDIDATES)
    is_new = ~contains(chunk.users.histories.preferences, candidates)
    hits = contains(wanted, candidates) & is_new
    kept = np.flatnonzero(hits.any(axis=1))
    users = chunk.users.take(kept)
    features = [
        line for terms in evidence.terms for line in terms.features(users, candidates[kept])
    ]
    return Examples(
        np.stack(features, axis=1, dtype=np.float32),
        evidence.contexts(users),
        hits[kept],
        wanted.row_counts()[kept],
        np.full(len(kept), chunk.share),
        is_new[kept],
    )


def _repeat_examples(scorer: Scorer, chunk: ValidationSet) -> Examples:
    users, wanted = chunk.users, chunk.wanted
    seen, scores = users.histories.preferences, scorer.score(users)
    features = scorer.evidence.repeat_features(users)
    favoured = scores.copy()
    favoured[seen.rows_at(), seen.columns] += 2 + features[1]
    candidates = _best(favoured, CANDIDATES)
    lines = [np.take_along_axis(scores, candidates, axis=1)]
    lines += [values_at(seen.with_values(values), candidates) for values in features]
    hits, ones = contains(wanted, candidates), np.ones(len(users))
    return Examples(
        np.stack(lines, axis=1),
        ones[:, None],
        hits,
        wanted.row_counts(),
        chunk.share * ones,
        np.ones_like(hits),
    )


def _ndcg(scorer: Scorer, chunks: list[ValidationSet], k: int = 10) -> float:
    """Among all unseen items, for the users who want one. No wanted item may be a seen one."""
    gains = []
    for chunk in chunks:
        wanted = chunk.wanted
        hits, counts = contains(wanted, _best_unseen(scorer, chunk.users, k)), wanted.row_counts()
        if counts.any():
            gains += ndcg(hits[counts > 0], counts[counts > 0], k).tolist()
    return float(np.mean(gains or 0))
