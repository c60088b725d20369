"""`${key}` references. OmegaConf resolves them, once they are known to be plain and finite."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import getitem
from typing import Any

from runner.errors import InputError, suggestion

MOST_LOOKUPS, MOST_CHARACTERS, LONGEST_CHAIN = 5000, 2_000_000, 20
Place = tuple[Any, ...]
# An odd number of backslashes before it makes it plain text.
_OPENING = re.compile(r"(?<!\\)(\\*)\$\{")
_KEY = re.compile(r"\s*(\.*)([\w-]+(?:\.[\w-]+|\[[\w-]+\])*)\s*\}")
_BASE = re.compile(r"(?<![\w\\}])\$\{[^${}]+\}(?=\s*(\^|\*\*))")
# A table's cells are never references.
_TABLE = ("data", "columns")


def changed_texts(value: Any, change: Callable[[Place, str], Any], place: Place = ()) -> Any:
    """A copy in which each text that holds `${` is changed."""
    if isinstance(value, str):
        return change(place, value) if "${" in value else value
    if isinstance(value, dict) and place[-2:] != _TABLE:
        return {key: changed_texts(each, change, (*place, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [changed_texts(each, change, (*place, n)) for n, each in enumerate(value)]
    return value


def escaped(value: Any, *place: str) -> Any:
    return changed_texts(value, lambda _, text: _OPENING.sub(r"\1\1\\${", text), place)


def unescaped(value: Any) -> Any:
    def halved(match: re.Match[str]) -> str:
        return match[1][: len(match[1]) // 2] + "${"

    return changed_texts(value, lambda _, text: _OPENING.sub(halved, text))


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def _targets(place: Place, text: str) -> Iterator[Place]:
    for opening in _OPENING.finditer(text):
        if len(opening[1]) % 2:
            continue
        if not (key := _KEY.match(text, opening.end())):
            raise InputError(
                f"{dotted(place)}: a reference names one key, as in ${{site.wind}}. Resolvers such "
                "as ${oc.env:...} are not expanded, nor is a reference inside another. For plain "
                "text, write \\${."
            )
        yield (*(place[: -len(key[1])] if key[1] else ()), *re.findall(r"[\w-]+", key[2]))


def references_in(settings: Any, place: Place = ()) -> dict[Place, list[Place]]:
    """For each text with `${`: the places that it names. Anything but a plain name is refused."""
    found: dict[Place, list[Place]] = {}
    changed_texts(settings, lambda at, text: found.setdefault(at, [*_targets(at, text)]), place)
    return found


def named_places(settings: Any, place: Place = ()) -> set[Place]:
    return {target for each in references_in(settings, place).values() for target in each}


def overlap(first: Place, second: Place) -> bool:
    """Whether one lies within the other."""
    return all(str(a) == str(b) for a, b in zip(first, second, strict=False))


def _value_at(settings: Mapping[str, Any], target: Place, source: Place) -> Any:
    value: Any = settings
    for depth, key in enumerate(target):
        if isinstance(value, str) and "${" in value:
            return ""  # it goes on through another reference
        if isinstance(value, dict) and key in value:
            value = value[key]
            continue
        entries = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        entries = {str(k): v for k, v in entries.items()} if isinstance(entries, Mapping) else {}
        if str(key) not in entries:
            missing, hint = (
                dotted(target[: depth + 1]),
                suggestion(str(key), map(str, entries), "keys"),
            )
            raise InputError(f"{dotted(source)}: there is no '{missing}' to refer to. {hint}")
        value = entries[str(key)]
    if isinstance(value, str) and value == "???":
        raise InputError(f"{dotted(target)}: it must be given, as in {dotted(target)}=...")
    return value


def _check_is_finite(settings: Mapping[str, Any], links: dict[Place, list[Place]]) -> None:
    too_many = InputError(
        f"The references expand past the limit of {MOST_LOOKUPS:,} lookups, {LONGEST_CHAIN} in a "
        f"chain, or {MOST_CHARACTERS:,} characters."
    )
    if sum(map(len, links.values())) > MOST_LOOKUPS // 5:
        raise too_many
    lengths: dict[Place, int] = {}
    for place, targets in links.items():
        for target in set(targets) - lengths.keys():
            lengths[target] = len(str(_value_at(settings, target, place)))
    inner = {target: [each for each in links if overlap(each, target)] for target in lengths}
    needs = {
        place: [each for t in targets for each in inner[t]] for place, targets in links.items()
    }
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " -> ".join(map(dotted, error.args[1][:8]))
        raise InputError(f"These references go round in a circle: {circle}.") from None
    lookups, size, chain = dict[Place, int](), dict[Place, int](), dict[Place, int]()
    for place in order:
        lookups[place] = len(links[place]) + sum(lookups[each] for each in needs[place])
        size[place] = sum(map(lengths.__getitem__, links[place]))
        size[place] += sum(size[each] for each in needs[place])
        chain[place] = 1 + max((chain[each] for each in needs[place]), default=0)
        if chain[place] > LONGEST_CHAIN:
            raise too_many
    if sum(lookups.values()) > MOST_LOOKUPS or sum(size.values()) > MOST_CHARACTERS:
        raise too_many


def _with_bases_bracketed(place: Place, text: str) -> str:
    """As plain text, ${k}^2 would be -2^2, which is -4."""
    return text if place[0] in ("question", "plot") else _BASE.sub(r"(\g<0>)", text)


def resolved(settings: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A reference may also name a default."""
    links = references_in(settings)
    if not any(links.values()):
        return dict(unescaped(settings)) if links else settings
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    settings = changed_texts(settings, _with_bases_bracketed)
    whole = {**defaults, **settings}
    _check_is_finite(whole, links)
    involved = {each[0] for place, targets in links.items() for each in (place, *targets)}
    parts = {key: whole[key] for key in involved}
    if isinstance(parts.get("data"), dict):
        parts["data"] = {key: each for key, each in parts["data"].items() if key != "columns"}
    config = OmegaConf.create(parts, flags={"allow_objects": True})

    def looked_up(place: Place, _: str) -> Any:
        try:
            value = reduce(getitem, place, config)
            is_nested = OmegaConf.is_config(value)
            return OmegaConf.to_container(value, resolve=True) if is_nested else value
        except OmegaConfBaseException as error:
            raise InputError(f"{dotted(place)}: {str(error).splitlines()[0]}") from None

    return dict(changed_texts(settings, looked_up))
