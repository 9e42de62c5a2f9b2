"""A progress bar on standard error, for jobs that turn out to be long, in a terminal only."""

import sys
import threading
import time
from typing import Any, Self

QUIET_SECONDS = 1.0
_ON_SCREEN = threading.Lock()  # one bar at a time


class Progress:
    def __init__(self, title: str, total: float | None) -> None:
        self._title, self._total = title, total
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._is_outermost = _ON_SCREEN.acquire(blocking=False)
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        if self._is_outermost:
            _ON_SCREEN.release()

    def show(self, done: float, note: str = "") -> None:
        if self._bar is None:
            is_long = time.monotonic() - self._started >= QUIET_SECONDS
            if not (is_long and self._is_outermost and sys.stderr and sys.stderr.isatty()):
                return
            self._start()
        self._bar.update(self._bar.task_ids[0], completed=done, note=note)

    def _start(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bar.add_task(self._title, total=self._total, note="")
        self._bar.start()
