"""Read a user's file as bytes or text."""

from pathlib import Path

from runner.errors import InputError, suggestion

# Short files give a detector little to go on, so it chooses among the encodings people meet.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            nearby = [each.name for each in path.parent.glob(f"*{path.suffix}") if each.is_file()]
            hint = suggestion(path.name, sorted(nearby), "files there")
            raise InputError(f"There is no file {path}. {hint}".strip())
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def decoded(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(match)
