"""The errors that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""


class SettingError(InputError):
    """A key that suits no group's data, so it stops a grouped run instead of one group."""


def nearest_choice(word: str, choices: Iterable[str]) -> str | None:
    by_case = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_case, n=1)
    return by_case[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str], noun: str = "choices") -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    options = list(choices)
    if nearest := nearest_choice(word, options):
        return f"Did you mean '{nearest}'?"
    if not options:
        return ""
    return f"The {noun} are: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _Located(InputError):
    pass


@contextmanager
def located(key: str) -> Iterator[None]:
    """Start an error with the innermost key that it arose in."""
    try:
        yield
    except _Located:
        raise
    except InputError as error:
        raise _Located(f"{key}: {error}") from None
