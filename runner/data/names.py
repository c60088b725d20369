"""Match the names that a user types with those in a file."""

import json
import unicodedata
from collections.abc import Sequence

from runner.errors import InputError


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def setting(key: str, value: object) -> str:
    """A line that works in an experiment file as it stands."""
    return f"data.{key}: {json.dumps(value, ensure_ascii=False)}"


def numbered(titles: Sequence[str]) -> str:
    listed = ", ".join(f"{number} ({title[:40]})" for number, title in enumerate(titles[:20], 1))
    return listed.replace(" ()", "") + (", ..." if len(titles) > 20 else "")


def chosen_places(key: str, choice: str, titles: Sequence[str], source: str) -> list[int]:
    """By title, by number, or by a part of just one title."""
    wanted, keys = name_key(choice), [name_key(title) for title in titles]
    partly = {each for each in keys if wanted in each}
    if wanted not in keys and wanted in map(str, range(1, len(keys) + 1)):
        return [int(wanted) - 1]
    if wanted not in keys and len(partly) != 1:
        raise InputError(f"data.{key}: {source} has no '{choice}'. It has {numbered(titles)}.")
    return [place for place, each in enumerate(keys) if each in ({wanted} & partly or partly)]
