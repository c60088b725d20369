"""`key=value` arguments, and how an override changes the settings."""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from runner.config.keys.data import DataSpec
from runner.config.keys.validate import ALL_KEYS
from runner.config.references import named_places
from runner.config.yaml_text import parse_yaml
from runner.errors import InputError

_SWEEP_FUNCTION = re.compile(r"(range|choice|sort|int|float)\(.*\)")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_KEYS_BY_CASE = {key.lower(): key for key in ALL_KEYS}
# Mappings whose entries the user names: an override adds to them rather than replacing them.
_MERGED = ("parameters", "plot")


def standard_key(key: str) -> str:
    head, dot, rest = key.strip().partition(".")
    return _KEYS_BY_CASE.get(head.lower(), head) + dot + rest


def split_argument(argument: str) -> tuple[str, str]:
    """Hydra's + and ++ are accepted but not needed; ~key removes the key."""
    key, _, text = argument.partition("=")
    return standard_key(key.lstrip("+~")), "null" if key.startswith("~") else text.strip()


def swept_values(text: str) -> list[str]:
    """The alternatives in a value: Hydra's sweep functions, or commas outside brackets."""
    if _SWEEP_FUNCTION.fullmatch(text):
        return hydra_sweep(text)
    values, depth, start = [], 0, 0
    for token in re.finditer(rf"{_QUOTED.pattern}|`[^`]*`|[][(){{}},]", text):
        depth += (token.group() in "([{") - (token.group() in ")]}")
        if token.group() == "," and depth == 0:
            values.append(text[start : token.start()].strip())
            start = token.end()
    return [*values, text[start:].strip()]


MAX_JOBS = 10_000


def _decimal_steps(*numbers: float | None) -> Iterator[str]:
    """In binary, the steps would add up to values such as 0.7000000000000001."""
    start, stop, step = (Decimal(str(each)) for each in numbers)
    return (repr(float(start + place * step)) for place in range(math.ceil((stop - start) / step)))


def hydra_sweep(text: str, key: str = "key", groups: Any = None) -> list[str]:
    from itertools import islice

    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import FloatRange, RangeSweep
    from hydra.errors import HydraException

    try:
        (override,) = OverridesParser.create(groups).parse_overrides([f"{key}={text}"])
        sweep, values = override.value(), override.sweep_string_iterator()
        if isinstance(sweep, RangeSweep) and isinstance(sweep.range(), FloatRange):
            values = _decimal_steps(sweep.start, sweep.stop, sweep.step)
        return list(islice(values, MAX_JOBS + 1))
    except (HydraException, ValueError, ArithmeticError) as error:
        raise InputError(f"'{text}' is not a sweep: {str(error).splitlines()[0]}") from None


def parse_value(key: str, text: str) -> Any:
    """Lists and mappings are YAML. Anything else is taken whole, so formulas need no escaping."""
    if _QUOTED.fullmatch(text):
        return text[1:-1]
    if not text.startswith(("[", "{")):
        return None if text in ("null", "") else text
    try:
        # Hydra's own grammar needs no space after a colon.
        return parse_yaml(re.sub(rf"{_QUOTED.pattern}|(?<=[{{,])(\s*[\w.]+):", _spaced, text))
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _spaced(match: re.Match[str]) -> str:
    return match.group() + (" " if match.group(1) else "")


def overridden(settings: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy with one dotted key set. A parameter is replaced whole, never merged."""
    if key in _MERGED and isinstance(value, dict) and isinstance(settings.get(key), dict):
        value = settings[key] | value
    return _assigned(settings, key.split("."), value, [])


def _assigned(current: Any, path: list[str], value: Any, above: list[str]) -> Any:
    if not path:
        return value
    if above == ["data"]:
        current = DataSpec.long_form(current)
    elif isinstance(current, str) and named_places(current):
        raise InputError(
            f"{'.'.join(above)} is {current}. Change that, or replace the whole value."
        )
    elif above[:1] == ["parameters"] and len(above) == 2 and not isinstance(current, dict):
        current = {"range": current} if isinstance(current, list | tuple) else {}
    if not isinstance(current, dict | None):
        raise InputError(f"{'.'.join(above)} has no key '{path[0]}'. Replace its whole value.")
    updated = dict(current or {})
    if value is None and len(path) == 1 and above:
        updated.pop(path[0], None)
    else:
        updated[path[0]] = _assigned(updated.get(path[0]), path[1:], value, [*above, path[0]])
    return updated


def merged(settings: dict[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, as in Hydra, but a parameter in a new form replaces the old one."""
    for key, value in later.items():
        is_dotted = key.partition(".")[0] in (*ALL_KEYS, "hydra")
        settings = _merged_at(settings, key.split(".") if is_dotted else [key], value)
    return settings


def _merged_at(settings: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    old: Any = settings
    for name in path:
        old = old.get(name) if isinstance(old, dict) else None
    if not isinstance(value, dict) or old is None:
        return dict(_assigned(settings, path, value, []))
    if path[0] == "parameters" and len(path) == 2:
        forms, kept = (
            value.keys() & {"dist", "range", "value"},
            old if isinstance(old, dict) else {},
        )
        merges = (
            "dist" not in forms
            and forms <= kept.keys()
            and (isinstance(old, dict | list) or "${" in str(old))
        )
    else:
        merges = isinstance(old, dict) or path == ["data"]
    if not merges:
        return dict(_assigned(settings, path, value, []))
    for name, inner in value.items():
        settings = _merged_at(settings, [*path, name], inner)
    return settings
