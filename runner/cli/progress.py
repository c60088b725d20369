"""A progress bar on standard error, which appears only once the work proves long."""

import sys
from threading import Event, Thread
from time import monotonic
from typing import Self

_PATIENCE_SECONDS, _FRAME_SECONDS = 1.0, 0.1
# In a log file there is no bar, only a line now and then.
_LOG_SECONDS = 5.0


class ProgressBar:
    """It has a thread of its own, so it also moves in a stage that cannot count its steps."""

    def __init__(self) -> None:
        self._started, self._closed = monotonic(), Event()
        self._stage: tuple[str, float | None] = "Working", None
        self._thread = Thread(target=self._draw if sys.stderr.isatty() else self._log, daemon=True)

    def __call__(self, label: str, done: float, total: float) -> None:
        self._stage = label, done / total if 0 < done < total else None

    def _log(self) -> None:
        while not self._closed.wait(_LOG_SECONDS):
            label, share = self._stage
            done = "" if share is None else f"{share:.0%}, "
            print(f"{label}: {done}{monotonic() - self._started:.0f} s", file=sys.stderr)

    def _draw(self) -> None:
        if self._closed.wait(_PATIENCE_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        with Progress(
            console=console, transient=True, auto_refresh=False, redirect_stdout=False
        ) as bar:
            while not self._closed.wait(_FRAME_SECONDS):
                label, share = self._stage
                for task in bar.task_ids:
                    bar.remove_task(task)
                label = f"{label} ({monotonic() - self._started:.0f} s)"
                bar.add_task(label, total=share and 1, completed=share or 0)  # type: ignore[arg-type]

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
