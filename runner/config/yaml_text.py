"""YAML in which every scalar stays as it was typed.

YAML's own guesses turn NO into false, 010 into 8 and the label 001 into 1. Here the key that
receives a value decides its type instead.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from runner.config.files import checked_size, encoding_of
from runner.errors import InputError, located

MAX_BYTES = 2_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 20
_NULLS = ("", "~", "null", "Null", "NULL")
# A word processor's curly quotes round a whole value are meant as plain ones.
_QUOTED = re.compile(
    r""""[^"\n]*"|(?<=: )'[^'\n]*'|(?:(?<=[:,-] )|(?<=[\[,]))“([^“”"\n]+)”(?= *(?:$|[]},#]))""",
    re.M,
)
_TEXT = "tag:yaml.org,2002:str"
_MISREAD = {ord(each): f"\\u{ord(each):04X}" for each in "“”\xa0"}


class _Loader(yaml.BaseLoader):
    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)


class _Converter:
    def __init__(self) -> None:
        self.values = 0

    def convert(self, node: yaml.Node, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise InputError(f"It expands to more than {MAX_VALUES:,} values, which is the limit.")
        if depth > MAX_DEPTH:
            raise RecursionError
        if node.tag.rpartition(":")[2] not in ("str", "seq", "map"):
            raise InputError(f"Line {node.start_mark.line + 1}: YAML tags are not allowed.")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise InputError(f"Line {line}: a key must be plain text.")
            value = self.convert(value_node, depth + 1)
            if key in own:
                raise InputError(f"Line {line}: '{key}' is given twice.")
            if key == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                own[key] = value
        return inherited | own


def parse_yaml(text: str) -> Any:
    try:
        root = yaml.compose(text, Loader=_Loader)
        return None if root is None else _Converter().convert(root)
    except RecursionError:
        raise InputError(f"It nests more than {MAX_DEPTH} deep, which is the limit.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        number = mark.line if mark else 0
        line = [*text.split("\n"), ""][number]
        hint = (
            "Indent with spaces, not tabs."
            if "\t" in line
            else "Check the indentation, and put quotes round a value that starts with a sign "
            "such as ` or *, or that holds ': '."
        )
        raise InputError(
            f"Line {number + 1} is not valid YAML ({error.problem}). {hint}\n    {line[:100]}"
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"It is not valid YAML: {str(error).splitlines()[0]}") from None


def yaml_text(path: Path) -> str:
    checked_size(path, MAX_BYTES)
    content = path.read_bytes()
    return content.decode(encoding_of(content, path.name), "replace").replace("\xa0", " ")


def settings_in(text: str, path: Path, may_be_empty: bool = False) -> dict[str, Any]:
    with located(str(path)):
        settings = parse_yaml(
            _QUOTED.sub(lambda each: f'"{each[1]}"' if each[1] else each[0], text)
        )
    if settings is None and may_be_empty:
        return {}
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not an experiment: expected lines such as 'method: fit'.")
    return settings


def read_yaml(path: Path) -> dict[str, Any]:
    return settings_in(yaml_text(path), path)


def is_of_first_release(text: str) -> bool:
    """Its run folders' config.yaml had this heading, and `${` there was plain text."""
    return text.startswith("# Repeat this run with: python -m runner <this file>")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = text.isprintable() and text == text.translate(_MISREAD)
        return self.represent_scalar(_TEXT, text, None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(settings: dict[str, Any]) -> str:
    text = yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return text.translate(_MISREAD)


class _PlainDumper(_Dumper):
    """Text needs no quotes for looking like a number, as it is read back as typed."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        is_text = kind is yaml.ScalarNode and value not in _NULLS
        return _TEXT if is_text else str(super().resolve(kind, value, implicit))

    def represent_text(self, text: Any) -> yaml.ScalarNode:
        text = str(text).lower() if isinstance(text, bool) else str(text)
        return self.represent_scalar(_TEXT, text, "|" if "\n" in text else None)


for _kind in (str, bool, int, float):
    _PlainDumper.add_representer(_kind, _PlainDumper.represent_text)


def dump_as_typed(settings: Any) -> str:
    """For a person to read."""
    return yaml.dump(settings, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True, width=100)
