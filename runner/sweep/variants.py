"""A sweep's settings with nothing left to compose or resolve, so that its folder stands alone."""

from itertools import product
from typing import Any, NamedTuple

from runner.config.bundled import EXPERIMENT
from runner.config.draft import REFUSED, VARIANTS
from runner.config.keys.experiment import Placement
from runner.config.references import named_places, overlap, references_in
from runner.config.written import is_experiment_key
from runner.errors import InputError
from runner.results.folder import without_paths
from runner.sweep.plan import Plan


class Variant(NamedTuple):
    when: dict[str, Any]
    then: dict[str, Any]


def _combinations(plan: Plan, keys: list[str]) -> list[dict[str, Any]]:
    return [
        dict(zip(keys, each, strict=True)) for each in product(*map(plan.swept.__getitem__, keys))
    ]


def _deciding_keys(plan: Plan) -> list[str]:
    """The swept keys that change more than themselves: groups, and what is referred to."""
    draft = plan.draft
    if VARIANTS in draft.settings:
        return [key for key in plan.swept if key in draft.settings[VARIANTS][0]["when"]]
    groups = [
        key
        for key, values in plan.swept.items()
        if key == EXPERIMENT or any(draft.is_group(key, each) for each in values)
    ]
    named = named_places(list(plan.swept.values()))
    for values in _combinations(plan, groups):
        try:
            chosen, rest = draft.chosen({**plan.fixed, **values})
            named |= named_places(chosen.with_overrides(rest))
        except InputError:
            continue
    return [
        key
        for key, values in plan.swept.items()
        if key in groups
        or not is_experiment_key(key)
        or references_in(values)
        or any(overlap(tuple(key.split(".")), each) for each in named)
    ]


def _settings(plan: Plan, values: dict[str, Any]) -> dict[str, Any]:
    try:
        draft, overrides = plan.draft.chosen({**plan.fixed, **values})
        skipped = {"hydra", *Placement.model_fields, *draft.helper_keys(overrides)}
        return {key: each for key, each in draft.settled(overrides).items() if key not in skipped}
    except InputError as error:
        return {REFUSED: without_paths(str(error))}


def settled(plan: Plan) -> tuple[dict[str, Any], list[Variant]]:
    """What all the jobs share, and the rest for each combination of the deciding keys."""
    whole = [
        Variant(each, _settings(plan, each)) for each in _combinations(plan, _deciding_keys(plan))
    ]
    usable = [each.then for each in whole if REFUSED not in each.then]
    if not usable:
        raise InputError(whole[0].then[REFUSED])
    shared = {
        key: value
        for key, value in usable[0].items()
        if all(key in each and each[key] == value for each in usable)
    }
    variants = [
        Variant(when, {key: value for key, value in then.items() if key not in shared})
        for when, then in whole
        if when
    ]
    lists: list[Any] = [each.get("parameters") for each in usable]
    if "parameters" not in shared and all(
        isinstance(each, dict) and [*each] == [*lists[0]] for each in lists
    ):
        # Each variant then needs only the parameters that differ.
        shared["parameters"] = first = lists[0]
        for own in (each.then for each in variants if "parameters" in each.then):
            own["parameters"] = {k: v for k, v in own["parameters"].items() if v != first[k]}
    return shared, variants
