"""Read a user's file, within a limit on its size."""

from collections.abc import Collection
from pathlib import Path

from runner.errors import InputError, suggestion

# Short files give a detector little to go on, so the commoner reading wins a tie.
_ENCODINGS = [
    "utf_8",
    "cp1252",
    "utf_16",
    "utf_16_le",
    "utf_32",
    "cp1250",
    "cp1251",
    "mac_roman",
    "cp932",
    "gb18030",
    "cp949",
]


def checked_size(path: Path, limit: int) -> int:
    try:
        if not path.is_file():
            nearby = [each.name for each in path.parent.glob("*") if each.suffix == path.suffix]
            hint = suggestion(path.name, sorted(nearby), "files there")
            raise InputError(f"There is no file {path}. {hint}".strip())
        path.open("rb").close()
        size = path.stat().st_size
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{str(path)[:200]} cannot be read: {getattr(error, 'strerror', error)}."
        ) from None
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB.")
    return size


def decoded(content: bytes, source: str, expected: Collection[str] = ()) -> tuple[str, str]:
    """The text and its encoding. Of the possible readings, one with the expected words wins."""
    from charset_normalizer import CharsetMatch, from_bytes

    foreign = [word for word in expected if not word.isascii()]
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    if not matches:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8.")

    def preference(match: CharsetMatch) -> tuple[int, ...]:
        text = str(match).casefold()
        rank = min(_ENCODINGS.index(each) for each in match.could_be_from_charset)
        return "\0" in text, -sum(word in text for word in foreign), rank

    match = min(matches, key=preference)
    return str(match), match.encoding
