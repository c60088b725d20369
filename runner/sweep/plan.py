"""Which jobs a sweep has. Its folder's config.yaml holds the plan, so it can be resumed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from runner.config.draft import Draft, read_draft
from runner.config.keys.experiment import Placement
from runner.config.overrides import MAX_JOBS
from runner.errors import InputError
from runner.job import Functions, Job, prepare


@dataclass(frozen=True)
class Plan:
    draft: Draft
    fixed: Mapping[str, Any]
    swept: Mapping[str, list[Any]]

    def __post_init__(self) -> None:
        if prod(map(len, self.swept.values())) > MAX_JOBS:
            raise InputError(f"The sweep has more than {MAX_JOBS:,} jobs, which is the limit.")
        for key, values in self.swept.items():
            if not values:
                raise InputError(f"{key}: the sweep has no values.")
            if key.partition(".")[0] in ("name", "hydra", *Placement.model_fields):
                raise InputError(f"{key} changes no result, so it cannot be swept.")

    @classmethod
    def stored_in(cls, folder: Path, fixed: Mapping[str, Any]) -> "Plan":
        draft = read_draft(folder / "config.yaml")
        return cls(replace(draft, origin=""), fixed, draft.sweep)

    @property
    def jobs(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self.swept, values, strict=True)) for values in product(*self.swept.values())
        ]

    def prepare(self, values: Mapping[str, Any], functions: Functions) -> Job:
        return prepare(self.draft, {**self.fixed, **values}, functions)

    def first_valid_job(self, functions: Functions) -> Job:
        """If every job is refused, the fault is in the experiment and not in a swept value."""
        errors = []
        for values in self.jobs:
            try:
                return self.prepare(values, functions)
            except InputError as error:
                errors.append(error)
        raise errors[0]
