"""What the words of a command ask for."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.config.bundled import EXPERIMENT
from runner.config.draft import Draft, read_draft
from runner.config.keys.hydra import sweep_of
from runner.config.overrides import parse_value, split_argument, swept_values
from runner.errors import InputError
from runner.results.folder import without_paths

# A comma in these is punctuation, unless -m says otherwise.
_PROSE: tuple[str, ...] = (
    "question",
    "plot.x_label",
    "plot.y_label",
    "output_dir",
    "data",
    "data.path",
)
_PROSE += ("hydra.run.dir", "hydra.sweep.dir")
_LISTS = ("group", "shared", "figures", "ecx", "sensitivity", "data.missing")


@dataclass
class Invocation:
    multirun: bool
    functions_file: Path | None
    # Hydra's --config-dir and --config-name.
    folders: list[Path]
    config_name: str | None
    paths: list[str] = field(default_factory=list)
    fixed: dict[str, Any] = field(default_factory=dict)
    swept: dict[str, list[Any]] = field(default_factory=dict)
    # The refusal that is due unless a file's hydra.mode asks for a sweep.
    without_multirun: str | None = None
    # Overrides that choose and set up a launcher.
    launcher: list[str] = field(default_factory=list)
    # For the manifest: with no folder, host or account of this machine.
    shareable_words: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, words: list[str], options: Namespace) -> "Invocation":
        multirun = options.multirun or "hydra.mode=multirun" in (
            w.lstrip("+").lower() for w in words
        )
        folders = [
            Path(each).expanduser() for each in (options.config_path, options.config_dir) if each
        ]
        if missing := [each for each in folders if not each.is_dir()]:
            raise InputError(f"--config-dir: there is no folder {missing[0]}.")
        functions_file = options.functions and options.functions.resolve()
        invocation = cls(multirun, functions_file, folders, options.config_name)
        for word in words:
            if not word.lstrip("+").startswith(("hydra.", "scheduler", "output_dir")):
                invocation.shareable_words.append(without_paths(word))
            is_removal = (
                word.startswith("~")
                and not word.startswith("~/")
                and not Path(word).suffix.lower().startswith(".y")
            )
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
        if key.startswith("hydra.sweeper.params"):
            self._add_params(key, text)
            return
        if (key, text) == ("hydra/sweeper", "basic"):
            return
        if key.startswith("hydra/"):
            raise InputError(f"{key}: of Hydra's groups, only hydra/launcher can be chosen.")
        texts = [text] if key in _PROSE and not self.multirun else swept_values(text)
        values = [parse_value(key, each) for each in texts]
        if texts == [text] and not text.startswith("glob("):
            self.fixed[key] = values[0]
        elif key in _LISTS and (key == "figures" or not self.multirun):
            self.fixed[key] = values
        else:
            self.swept[key] = values
            self.without_multirun = (
                f"{word} has several values. Add -m to sweep over them, or write a list or range "
                f"as '{key}=[{text}]'. Decimals take a point."
            )

    def _add_params(self, key: str, text: str) -> None:
        name = key.removeprefix("hydra.sweeper.params").lstrip(".")
        is_quoted = text[:1] in ("'", '"')
        params = (
            {name: parse_value(key, text) if is_quoted else text}
            if name
            else parse_value(key, text)
        )
        self.swept |= sweep_of({"sweeper": {"params": params}})

    def draft(self) -> Draft:
        """The file that is named; or else the experiment; or the config.yaml of --config-dir."""
        names = [*self.paths, *filter(None, [self.config_name])]
        if not names and any((folder / "config.yaml").is_file() for folder in self.folders):
            names = ["config"]
        if not names and EXPERIMENT in self.swept:
            return read_draft({"name": "experiments"}, self.folders)
        if EXPERIMENT in self.fixed and not names:
            names = [str(self.fixed.pop(EXPERIMENT))]
        if not names and "method" in self.fixed:
            return read_draft({}, self.folders)
        name = replace(self, paths=names).only_path("experiment: a YAML file, or experiment=NAME")
        return read_draft(name, self.folders)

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
