"""Saves training at the end of an epoch, and resumes it."""

import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from funkrec import kernels
from funkrec.storage.archive import read_archive, reporting_damage, write_archive
from funkrec.storage.atomic import PathLike
from funkrec.training.runner import Shard

GRACE_SECONDS = 0.5  # that a signal waits for the epoch to end


@dataclass
class Learnt:
    users: Shard
    items: Shard
    history: list[dict[str, float]] = field(default_factory=list)
    best: tuple[Shard, Shard] | None = None


class Throttle:
    """Lets a costly safeguard run as often as it can within a tenth of the time."""

    def __init__(self) -> None:
        self._next = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def ran_since(self, started: float) -> None:
        now = time.monotonic()
        self._next = now + 9 * (now - started)


class Checkpoint:
    """A folder with the state after some epoch of the one run that `identity` describes.

    While it is entered, Ctrl-C and SIGTERM wait for a checkpoint if the epoch is about to end.
    """

    def __init__(self, folder: PathLike) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._path = Path(folder, "checkpoint.safetensors")
        self.identity: dict[str, Any] = {}
        self._saved = read_archive(self._path, "checkpoint") if self._path.exists() else {}
        self._throttle = Throttle()
        self._saved_epochs = 0
        self._handlers: dict[int, Any] = {}
        self._signal: int | None = None
        self._epoch_ends = [time.monotonic()] * 2

    def instruction_set(self) -> str:
        """The one that the run began on, if this machine has it, since the bits depend on it."""
        began_on = self._saved.get("identity", {}).get("the instruction set")
        return began_on if began_on in kernels.instruction_sets() else kernels.INSTRUCTION_SET

    def began_at(self, rate: float) -> bool:
        """Warm starts of funkrec 0.2.0 took the rate of a cold one, and go on with it."""
        return bool(self._saved.get("identity", {}).get("learning_rate") == rate)

    def allows_fixed_point(self) -> bool:
        """A run that is in floats stays in them, as do those of releases without fixed point."""
        with reporting_damage(self._path, "checkpoint"):
            return not self._saved or self._saved["spans"][0]["factors"].dtype == np.int16

    def resume(self, learnt: Learnt) -> None:
        """Only once: a second call is that of a run that starts again."""
        saved, self._saved, self._saved_epochs = self._saved, {}, 0
        if not saved:
            return
        with reporting_damage(self._path, "checkpoint"):
            differences = [
                f"{name} was {saved['identity'].get(name)} and is now {value}"
                for name, value in self.identity.items()
                if saved["identity"].get(name, value) != value  # an earlier release noted less
            ]
            if not differences:
                self._restore(learnt, saved)
                return
        raise ValueError(
            f"the checkpoint in {self._path.parent} is from another run: {'; '.join(differences)}. "
            "Delete it or name another folder"
        )

    def _restore(self, learnt: Learnt, saved: dict[str, Any]) -> None:
        if len(saved["spans"]) > 2:
            learnt.best = learnt.users.in_floats(), learnt.items.in_floats()
        for shard, arrays in zip(_shards(learnt), saved["spans"], strict=True):
            if shard.factors.dtype != arrays["factors"].dtype:
                raise ValueError("its factors are not of one type")
            shard.factors[:], shard.biases[:] = arrays["factors"], arrays["biases"]
        learnt.history[:] = saved["history"]
        self._saved_epochs = len(learnt.history)

    def is_due(self) -> bool:
        """It is asked at the end of each epoch."""
        self._epoch_ends = [self._epoch_ends[1], time.monotonic()]
        return self._signal is not None or self._throttle.is_due()

    def save(self, learnt: Learnt, gather: Callable[[], None]) -> None:
        if self._saved_epochs < len(learnt.history):
            started = time.monotonic()
            gather()
            spans = [{"factors": one.factors, "biases": one.biases} for one in _shards(learnt)]
            content = {"identity": self.identity, "history": learnt.history, "spans": spans}
            write_archive(self._path, "checkpoint", content)
            self._saved_epochs = len(learnt.history)
            self._throttle.ran_since(started)
        self._stop_if_asked()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *error: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _on_signal(self, number: int, frame: object) -> None:
        before, last = self._epoch_ends
        can_wait = max(last - before, time.monotonic() - last) < GRACE_SECONDS
        is_repeat, self._signal = self._signal is not None, number
        if is_repeat or not can_wait:
            self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if self._signal is not None:
            number, self._signal = self._signal, None
            self.__exit__()
            signal.raise_signal(number)


def _shards(learnt: Learnt) -> list[Shard]:
    return [learnt.users, learnt.items, *(learnt.best or ())]
