"""R as a peer. It stays running, so that its start-up is not timed."""

import subprocess
from collections.abc import Callable

import pandas as pd


def in_r(code: str, data: pd.DataFrame) -> Callable[[], object]:
    """A call that runs one line of R, in which the table is `data`. R ends when this is dropped."""
    session = subprocess.Popen(
        ["R", "--no-echo", "--vanilla"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def evaluate(lines: str) -> None:
        print(lines, 'cat("done\\n")', sep="\n", file=session.stdin, flush=True)
        if session.stdout.readline() != "done\n":
            raise RuntimeError(f"R stopped at: {lines[:80]}")

    evaluate(f'data <- read.csv(text = "{data.to_csv(index=False)}")')
    return lambda: evaluate(code)
