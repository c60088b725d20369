"""The command's flags, which are Hydra's. Its own parser would refuse -m between overrides."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from runner.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Overrides are written key=value; see --help.")


def parsed(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-p", "--package")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cp", "--config-path")
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-sc", "--shell-completion", action="store_true")
    parser.add_argument("--functions", type=Path)
    parser.add_argument("-h", "--help", "--hydra-help", action="store_true")
    parser.add_argument("--version", action="store_true")
    options = parser.parse_intermixed_args(arguments)
    options.words += ["hydra.mode=RUN"] * options.run
    return options
