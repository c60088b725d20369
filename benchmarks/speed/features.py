"""Every feature at default settings, small and large, through the API and the command."""

import sys
from functools import partial

import runner
from benchmarks.speed.process import command_cost
from benchmarks.speed.timing import chosen, seconds
from benchmarks.speed.workloads import WORKLOADS


def results(only: str) -> list[dict[str, str]]:
    rows = []
    for name in chosen(WORKLOADS, only):
        make, small, large, unit = WORKLOADS[name]
        api = [seconds(partial(runner.run, make(size)), budget=0.2) for size in (small, large)]
        (first, _), (last, peak) = (command_cost(make(size)) for size in (small, large))
        rows.append(
            {
                "Feature": name,
                "Small, large": f"{small:,}, {large:,} {unit}",
                "API (s)": f"{api[0]:.2g}, {api[1]:.2g}",
                "Command (s)": f"{first:.1f}, {last:.1f}",
                "Peak (MB)": f"{peak:.0f}",
            }
        )
        print(rows[-1], file=sys.stderr)
    return rows
