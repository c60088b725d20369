"""Read a user's file, within a limit on its size."""

from pathlib import Path

from runner.errors import InputError, suggestion

# Short files give a detector little to go on, so it chooses only among those that are common.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp932", "gb18030", "cp949"]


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


def encoding_of(content: bytes, source: str) -> str:
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    if found["encoding"] is None:
        raise InputError(f"{source} is not text. Save it as UTF-8.")
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]
