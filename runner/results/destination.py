"""Where a run is saved. No run is ever written over another."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from runner.errors import InputError


@dataclass(frozen=True)
class Destination:
    """The next version folder under output_dir/name, unless Hydra's settings name the folder."""

    output_dir: Path
    name: str
    named: str | None = None

    def parent(self) -> Path:
        if Path(self.name).name != self.name or self.name == "..":
            raise InputError(f"name: '{self.name}' cannot name a folder.")
        parent, key = self.output_dir.expanduser() / self.name, "output_dir: cannot"
        if self.named:
            parent, key = Path(self.named).expanduser().parent, "Cannot"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=parent).close()
        except OSError as error:
            raise InputError(f"{key} write in {parent}: {error.strerror}.") from None
        return parent

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        parent = self.parent()
        folder = _claim_named(Path(self.named).expanduser()) if self.named else _claim_next(parent)
        try:
            yield folder
        except BaseException:
            with suppress(OSError):
                if self.named and not (folder / "config.yaml").stat().st_size:
                    (folder / "config.yaml").unlink()
                folder.rmdir()  # only if nothing was written
            raise


def _claim_next(parent: Path) -> Path:
    """mkdir either creates it or fails, so no two runs get the same one."""
    taken = [int(each.name[1:]) for each in parent.iterdir() if re.fullmatch(r"v\d+", each.name)]
    for number in count(max(taken, default=0) + 1):
        with suppress(FileExistsError):
            (folder := parent / f"v{number:03}").mkdir()
            break
    return folder


def _claim_named(folder: Path) -> Path:
    """It may exist if it is empty. Of two runs, only one can create its config.yaml."""
    with suppress(FileExistsError):
        folder.mkdir(exist_ok=True)
        if not any(folder.iterdir()):
            (folder / "config.yaml").touch(exist_ok=False)
            return folder
    raise InputError(
        f"{folder} already holds a run or other files, and is never written over. Name another "
        "folder, or give output_dir for numbered versions."
    )
