"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""


def suggestion(word: str, choices: Iterable[str], noun: str = "choices") -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    options = list(choices)
    by_case = {option.casefold(): option for option in options}
    nearest = get_close_matches(word.casefold(), by_case, n=1)
    if nearest:
        return f"Did you mean '{by_case[nearest[0]]}'?"
    if not options:
        return ""
    return f"The {noun} are: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
