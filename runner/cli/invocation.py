"""What the words of a command ask for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.config.overrides import parse_value, split_argument, swept_values
from runner.errors import InputError
from runner.results.folder import without_paths

# A comma in these is punctuation, unless -m says otherwise.
_PROSE = ("question", "plot.x_label", "plot.y_label", "output_dir", "data", "data.path")
_LISTS = ("group", "shared", "figures", "ecx", "sensitivity", "data.missing")


@dataclass
class Invocation:
    multirun: bool
    functions_file: Path | None
    paths: list[str] = field(default_factory=list)
    fixed: dict[str, Any] = field(default_factory=dict)
    swept: dict[str, list[Any]] = field(default_factory=dict)
    # Overrides that choose and set up a launcher.
    launcher: list[str] = field(default_factory=list)
    # For the manifest: with no folder, host or account of this machine.
    shareable_words: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, words: list[str], multirun: bool, functions_file: Path | None) -> "Invocation":
        invocation = cls(multirun, functions_file and functions_file.resolve())
        for word in words:
            if not word.lstrip("+").startswith(("hydra.", "scheduler", "output_dir")):
                invocation.shareable_words.append(without_paths(word))
            is_removal = word.startswith("~") and "/" not in word
            if ("=" in word or is_removal) and not _exists(word):
                invocation._add(word)
            else:
                invocation.paths.append(word)
        return invocation

    def _add(self, word: str) -> None:
        key, text = split_argument(word)
        if key.startswith(("hydra/launcher", "hydra.launcher.")):
            self.launcher.append(word)
            return
        if key.startswith("hydra"):
            raise InputError(
                f"{key}: of Hydra's settings, only the launcher's can be given here. "
                "Use output_dir= for the folder, and -m for a sweep."
            )
        texts = [text] if key in _PROSE and not self.multirun else swept_values(text)
        values = [parse_value(key, each) for each in texts]
        if texts == [text]:
            self.fixed[key] = values[0]
        elif key in _LISTS and (key == "figures" or not self.multirun):
            self.fixed[key] = values
        elif self.multirun:
            self.swept[key] = values
        else:
            raise InputError(
                f"{word} has several values. Add -m to sweep over them, or write a list or range "
                f"as '{key}=[{text}]'. Decimals take a point."
            )

    def only_path(self, what: str) -> str:
        if len(self.paths) != 1:
            given = f" (given: {', '.join(self.paths)})" if self.paths else ""
            raise InputError(f"Give one {what}{given}. Overrides are key=value, with no spaces.")
        return self.paths[0]


def _exists(word: str) -> bool:
    try:
        return Path(word).exists()
    except OSError:  # too long to be a file name
        return False
