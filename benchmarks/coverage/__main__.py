"""Measure how often nominal 95% intervals cover the truth.

python -m benchmarks.coverage STUDY [--data-sets 2000] [--only TEXT]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks.coverage import noise
from benchmarks.table import markdown


def _trials(study: str, name: str, peers: bool, numbers: range) -> list[dict[str, float]]:
    trial = import_module(f"benchmarks.coverage.{study}").CASES[name]
    return [trial(np.random.default_rng([len(name), n]), n, peers) for n in numbers]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "study",
        choices=[
            "bootstrap",
            "fit",
            "noise",
            "verdicts",
            "held_out",
            "simulate",
            "chain",
            "subjects",
        ],
    )
    parser.add_argument("--data-sets", type=int, default=2000)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--method", default="fit", help="for the study of noise")
    options = parser.parse_args()
    if options.study == "noise":
        print(markdown(noise.results(options.method, options.data_sets, options.only)))
        return
    cases = import_module(f"benchmarks.coverage.{options.study}").CASES
    chunks = [range(start, options.data_sets, 8) for start in range(8)]
    rows = []
    with ProcessPoolExecutor() as pool:
        for name in (name for name in cases if options.only.lower() in name.lower()):
            parts = pool.map(partial(_trials, options.study, name, not options.no_peers), chunks)
            trials = pd.DataFrame([trial for part in parts for trial in part]).astype(float)
            summary = {
                column: f"{100 * values.mean():.1f}"
                if column.endswith("%")
                else f"{values.median():.3g}"
                for column, values in trials.items()
            }
            rows.append({"Case": name} | summary)
    print(markdown(rows))


if __name__ == "__main__":
    main()
