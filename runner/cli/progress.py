"""A progress bar on standard error, which appears only once the work proves long."""

import sys
from time import monotonic
from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 0.5
# In a log file there is no bar, only a line now and then.
_LOG_SECONDS = 5.0


class ProgressBar:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = monotonic() + (_PATIENCE_SECONDS if self._terminal else _LOG_SECONDS)
        self._bar: Progress | None = None

    def __call__(self, label: str, done: float, total: float) -> None:
        if monotonic() < self._due:
            return
        if not self._terminal:
            print(f"{label}: {done / total:.0%}", file=sys.stderr)
            self._due = monotonic() + _LOG_SECONDS
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(label)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=label, completed=done, total=total)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._bar is not None:
            self._bar.stop()
