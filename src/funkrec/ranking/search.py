"""Lists straight from an index, for models that have one, where that beats scoring and ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from funkrec.core.gpu import Device
from funkrec.core.parallel import parallel_map, spans, thread_count
from funkrec.linalg.csr import CSR
from funkrec.ranking.filters import Filter
from funkrec.ranking.gpu import GpuSearch
from funkrec.ranking.index import Index, Probes
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import Best, no_lists

FEWEST_FOR_GPU = 64  # people: for fewer, the trip takes longer than the work
BATCH = 1 << 13  # people
BATCH_PLACES = 1 << 22


@dataclass
class Search:
    index: Index
    probes: Callable[[Query], Probes]  # for people who all have a history
    device: Device

    def suits(self, query: Query, choice: Filter) -> bool:
        """Candidates for each person are quicker scored one by one."""
        is_open = not isinstance(choice.allowed, CSR)
        return is_open and self.device == "cuda" and len(query) >= FEWEST_FOR_GPU

    def best(
        self,
        query: Query,
        n: int,
        choice: Filter,
        exclude_seen: bool,
        threads: int | None,
        for_strangers: Callable[[Query, Filter], Best],
    ) -> Best:
        if self.device not in self.index.prepared:
            self.index.prepared[self.device] = GpuSearch(self.index)
        searcher, width = self.index.prepared[self.device], len(self.index.offsets)
        best, scores = no_lists(len(query), n := min(n, width))
        known, is_allowed = np.arange(len(query)), choice.mask(width)
        if (is_stranger := query.strangers()) is not None:
            known, lines = known[~is_stranger], known[is_stranger]
            found, top = for_strangers(query.take(lines), choice.take(lines))
            best[lines] = -1
            best[lines, : found.shape[1]], scores[lines, : found.shape[1]] = found, top

        def prepare(lines: np.ndarray) -> Any:
            people, excluded = query.take(lines), choice.take(lines).excluded
            hidden = [excluded] if isinstance(excluded, CSR) else []
            if exclude_seen and (seen := people.seen()):
                hidden.append(seen[0].take(seen[1]))
            return lines, self.probes(people), hidden

        batches = [known[at] for at in spans(len(known), min(BATCH, BATCH_PLACES // (n + 1) + 1))]
        for at in spans(len(batches), thread_count(threads)):
            for lines, probes, hidden in parallel_map(prepare, batches[at], threads):
                best[lines], scores[lines] = searcher.best(probes, n, hidden, is_allowed)
        return best, scores
