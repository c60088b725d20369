"""What was checked, and how each check came out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from runner.execution.arrays import Array

# Of several outcomes of one check in one group, the later is the one reported.
NOT_RUN, NOT_POSSIBLE, PASSED, FAILED = range(4)
OUTCOMES = ("", "not_possible", "passed", "failed")


@dataclass(frozen=True, eq=False)
class Check:
    code: str
    # What it means to pass.
    claim: str
    # The number that decides it, if one does.
    threshold: float = float("nan")


class Outcomes(NamedTuple):
    """Of one check, by group. An empty detail stands for the check's own claim."""

    outcome: Array
    detail: Array

    def take(self, groups: Array | list[int]) -> "Outcomes":
        return Outcomes(self.outcome[groups], self.detail[groups])

    def with_worse(self, other: "Outcomes") -> "Outcomes":
        worse = other.outcome > self.outcome
        if not worse.any():
            return self
        return Outcomes(*(np.where(worse, new, old) for old, new in zip(self, other, strict=True)))


Checklist = dict[Check, Outcomes]


def merged(first: Checklist, second: Checklist) -> Checklist:
    both = {check: first[check].with_worse(second[check]) for check in first.keys() & second.keys()}
    return first | second | both


def checks_table(parts: Sequence[tuple[Checklist, Array]], labels: Array) -> pd.DataFrame:
    """Each part has the numbers of its groups. A group gets one row for each check."""
    entries = [(*entry, groups) for checklist, groups in parts for entry in checklist.items()]
    if not entries:
        return pd.DataFrame(columns=["group", "check", "outcome", "detail"], dtype=str)
    checks = list(dict.fromkeys(check for check, _, _ in entries))
    number = np.concatenate([np.full(len(g), checks.index(check)) for check, _, g in entries])
    group = np.concatenate([groups for _, _, groups in entries])
    outcome, detail = map(np.concatenate, zip(*(found for _, found, _ in entries), strict=True))

    pair = group * len(checks) + number
    order = np.argsort(pair * len(OUTCOMES) - outcome, kind="stable")
    order = order[(np.diff(pair[order], prepend=pair.min() - 1) != 0) & (outcome[order] != NOT_RUN)]
    number, detail = number[order], detail[order]
    own, wording = np.flatnonzero(detail != ""), number.copy()
    wording[own] = len(checks) + np.arange(own.size)

    def texts(choices: Sequence[str] | Array, codes: Array) -> pd.Index:
        return pd.Index(choices, dtype=str).take(codes)

    return pd.DataFrame(
        {
            "group": texts(labels, group[order]),
            "check": texts([check.code for check in checks], number),
            "outcome": texts(OUTCOMES, outcome[order]),
            "detail": texts([*(check.claim for check in checks), *detail[own]], wording),
        }
    )
