"""The training events by person, and the part of them on which the blend is learnt."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from funkrec.core.arrays import offsets_of
from funkrec.core.parallel import spans
from funkrec.data.events import Events
from funkrec.data.ratings import Ratings
from funkrec.data.trainset import Trainset
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.csr import CSR
from funkrec.models.blend.people import People, opinions
from funkrec.models.blend.tables import shuffled
from funkrec.models.blend.trend import RECENT

Kind = Literal["latest", "last", "random"]

MOST_PAIRS = 1 << 24  # that the signals are built from
MOST_PEOPLE = 12_000  # in one lesson
ENOUGH_PEOPLE = 300  # with fewer, a lesson counts for less than its share
RANDOM_SHARE = 0.1  # of the pairs
SHORTENED_SHARE = 0.15
# How much each kind of held-out event counts, where the data has that kind.
SHARES: dict[Kind, float] = {"latest": 1.0, "last": 0.1, "random": 0.05}


class Lesson(NamedTuple):
    """People as they were before their events were held out, and those events' items."""

    query: People
    wanted: CSR
    share: float

    @property
    def weight(self) -> float:
        return self.share * min(len(self.query) / ENOUGH_PEOPLE, 1)


@dataclass(frozen=True, eq=False)
class Log:
    """Events by user: in time order where that means anything, and otherwise shuffled."""

    pairs: CSR  # of ratings or weights
    preferences: np.ndarray  # for each pair
    are_ratings: bool
    users: np.ndarray
    entries: np.ndarray  # the place of each event's pair in the matrix
    weights: np.ndarray
    times: np.ndarray | None = None
    timeline: Events | None = None  # the events in time order, if people share a clock
    share: float = 1.0  # of the users

    @classmethod
    def of(cls, ratings: Ratings, trainset: Trainset, random: np.random.Generator) -> Self:
        """Of all the users, or of as many as make a bounded number of events."""
        pairs, events = ratings.matrix, None if ratings.times is None else ratings.log()
        if (share := min(MOST_PAIRS / (len(events) if events else pairs.size), 1)) < 1:
            is_kept = random.random(pairs.height) < share
            pairs = pairs.take(np.flatnonzero(is_kept).astype(np.int32))
            events = events and _of_users(events, is_kept)
        known = partial(
            cls, pairs, trainset.to_preferences(pairs.values), ratings.has_values, share=share
        )
        if events is not None:
            events = events.in_time_order()
            by_user = events[np.argsort(events.user_indices, kind="stable")]
            if not _is_load_order(by_user):
                entries = pairs.locate(by_user.user_indices, by_user.item_indices)
                weights = (
                    np.ones(len(entries), np.float32)
                    if by_user.weights is None
                    else by_user.weights
                )
                timeline = events if _has_clock(events) else None
                return known(by_user.user_indices, entries, weights, by_user.times, timeline)
        users = pairs.rows_at()
        entries = shuffled(pairs, random)
        return known(
            users, entries, np.ones(pairs.size) if ratings.has_values else pairs.values[entries]
        )

    def ratings_of(self, people: People, like: Ratings) -> Ratings:
        """The pairs in some of these histories, with their own ratings or weights."""
        rows, columns = people.history.rows_at(), people.history.columns
        values = (
            self.pairs.values[self.pairs.locate(rows, columns)]
            if like.has_values
            else people.weights
        )
        users = Vocabulary(np.arange(self.pairs.height), "user")
        named: Any = {"values" if like.has_values else "weights": values}
        return Ratings.from_events(Events(users, like.item_vocabulary, rows, columns, **named))

    def histories(self, is_kept: np.ndarray | None = None) -> People:
        at = np.arange(len(self.users)) if is_kept is None else np.flatnonzero(is_kept)
        latest = np.zeros(self.pairs.size, np.int64)
        np.maximum.at(latest, self.entries[at], at)
        totals = np.bincount(self.entries[at], self.weights[at], self.pairs.size).astype(np.float32)
        at = at[latest[self.entries[at]] == at]
        entries, pairs = self.entries[at], self.pairs
        offsets = offsets_of(np.bincount(self.users[at], minlength=pairs.height))
        history = CSR(offsets, pairs.columns[entries], self.preferences[entries], pairs.width)
        times = self.times[at] if self.times is not None and self.timeline else None
        return People(history, totals[entries], times, self.times is not None)


def _of_users(events: Events, is_kept: np.ndarray) -> Events:
    chosen = events.where(
        np.concatenate([is_kept[events.user_indices[at]] for at in spans(len(events))])
    )
    return chosen.with_arrays(
        {"user_indices": (is_kept.cumsum(dtype=np.int32) - 1)[chosen.user_indices]}
    )


def _is_load_order(by_user: Events) -> bool:
    """Whether the times only follow a table that was sorted by its ids, or say nothing at all."""
    users, items, times = by_user.user_indices, by_user.item_indices, np.asarray(by_user.times)
    is_step = (users[1:] == users[:-1]) & (times[1:] > times[:-1])
    if not is_step.any():
        return True
    if np.mean(items[1:] > items[:-1], where=is_step) < 0.9:
        return False

    def lifetime(ids: np.ndarray) -> float:
        first, last = np.full((2, ids.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(first, ids, times)
        np.maximum.at(last, ids, times)
        return float((last - first)[ids].mean())

    return min(lifetime(users), lifetime(items)) < 0.05 * float(np.ptp(times))


def _has_clock(events: Events) -> bool:
    """Times that number each person's events, or the rows of one person after another, do not."""
    users, times = events.user_indices, np.asarray(events.times)
    people = np.count_nonzero(np.bincount(users))
    starters = len(np.unique(users[times == times[0]]))
    changes = np.count_nonzero(users[1:] != users[:-1])
    return bool(2 * starters <= people and changes > 1.02 * people)


def hold_out(
    log: Log, kind: Kind | None, random: np.random.Generator
) -> tuple[People, list[Lesson], float]:
    """Everyone's remaining history, the lessons, and the time after which nothing remains."""
    kinds: list[Kind] = ["random"]
    if log.times is not None:
        kinds = ["latest", "last", "random"] if log.timeline else ["last"]
        kinds = [kind] if kind in (*kinds, "random") else kinds
    masks, cut = _masks(log, kinds, random)
    people = log.histories(~np.any(list(masks.values()), axis=0))

    def asked(some: People) -> People:
        return replace(some, history=opinions(some.history, log.are_ratings))

    lessons = []
    for name, mask in masks.items():
        held = log.histories(mask).history
        # What someone rated below the average is no example of a good list.
        wanted = held.where(held.values >= 0.999 * log.are_ratings)
        users = np.flatnonzero(wanted.row_counts() * people.history.row_counts())
        users = random.permutation(users)[:MOST_PEOPLE].astype(np.int32)
        query, share = people.take(users), SHARES[name]
        lessons.append(Lesson(asked(query), wanted.take(users), share))
        if name != "random" or len(kinds) == 1:
            # A history's last few items stand for a visitor who has only just come.
            few = users[: max(len(users) // 4, ENOUGH_PEOPLE)]
            short = replace(people.take(few, random.geometric(0.5, len(few))), times=None)
            lessons.append(Lesson(asked(short), wanted.take(few), share * SHORTENED_SHARE))
    return people, [lesson for lesson in lessons if lesson.weight], cut


def _masks(
    log: Log, kinds: list[Kind], random: np.random.Generator
) -> tuple[dict[Kind, np.ndarray], float]:
    masks: dict[Kind, np.ndarray] = {}
    users, times, height = log.users, log.times, log.pairs.height
    is_left, cut = np.ones(len(users), bool), np.inf
    if times is not None and "latest" in kinds:
        cut = float(np.quantile(times, 1 - RECENT))
        masks["latest"] = times > cut
        is_left = ~masks["latest"]
    # Nobody serves two kinds: what follows a missing last event is not the next one.
    free = np.flatnonzero(np.bincount(users[~is_left], minlength=height) == 0)
    others = [kind for kind in kinds if kind != "latest"]
    groups = np.array_split(random.permutation(free), len(others) or 1)
    for kind, group in zip(others, groups, strict=False):
        is_chosen = np.zeros(height, bool)
        is_chosen[group[: MOST_PEOPLE * 4 // 3]] = True
        if times is not None and kind == "last":
            offsets = offsets_of(np.bincount(users, minlength=height))
            is_held = (times == times[offsets[users + 1] - 1]) & (times > times[offsets[users]])
        else:
            is_held = (random.random(log.pairs.size, np.float32) < RANDOM_SHARE)[log.entries]
        masks[kind] = is_held & is_chosen[users]
    return masks, cut
