"""Users' text, made safe to show."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.]+(?:[eE][-+]?\d+)?$).)", re.DOTALL)


def printable(text: str) -> str:
    """Control characters would let a label move the cursor or recolour a terminal."""
    return _CONTROLS.sub("?", text)


def as_cell(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
