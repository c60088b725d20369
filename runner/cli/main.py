"""The command line: arguments in, an exit status out."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from runner import __version__
from runner.cli.options import parsed
from runner.errors import InputError

HELP = """\
mc-runner: curve fitting, the bootstrap and Monte Carlo simulation from a short YAML file.

Usage (`mc-runner` is the same as `python -m runner`):
  python -m runner experiment=hill              run a bundled experiment
  python -m runner study.yaml                   run your own file
  python -m runner study.yaml N=1e6 seed=2      override any key; nested: parameters.k=0.5
  python -m runner -m study.yaml N=100,1000     sweep over the values
  python -m runner study.yaml site=urban        choose site/urban.yaml, beside the file

  python -m runner list                         experiments, models, distributions, functions
  python -m runner new data.csv [y=.. x=..]     write a starting file for your data
  python -m runner verify DIR                   run a saved folder again and compare
  python -m runner report DIR                   redraw its figures and report
  python -m runner resume DIR                   run the missing jobs of a sweep
  python -m runner schema                       print the JSON Schema of experiment files

Options:
  -m, --multirun       sweep over comma-separated values, or range(start, stop, step)
  --functions FILE.py  make the functions in FILE.py callable from formulas
  --cfg job            print the composed settings and run nothing; add --resolve for references
  --config-dir DIR     look there for experiments and groups; --config-name NAME picks the file
  -sc install=bash     tab completion: eval "$(mc-runner -sc install=bash)"; also fish and zsh
  --version, --help

Results go to outputs/<name>/v001, v002, ... (change it with output_dir=... or hydra.run.dir=...).
Exit status: 0 it ran; 2 bad input; 1 a job failed, or verify found a difference.
"""

# The module that holds each command's function; imported only when it is wanted.
_COMMANDS = {
    "list": "catalogue",
    "schema": "catalogue",
    "new": "starter",
    "verify": "saved",
    "report": "saved",
    "resume": "running",
}


def _dispatch(arguments: Sequence[str]) -> int:
    options = parsed(arguments)
    if options.version:
        print(f"mc-runner {__version__}")
        return 0

    from runner.cli.invocation import Invocation

    if options.shell_completion:
        import_module("runner.cli.showing").complete(options.words)
        return 0
    is_empty = not (
        options.words or options.config_name or options.config_dir or options.config_path
    )
    command = options.words.pop(0) if options.words[:1] and options.words[0] in _COMMANDS else "run"
    invocation = Invocation.parse(options.words, options)
    if options.help or is_empty:
        print(HELP, import_module("runner.cli.showing").groups_text(invocation), sep="\n")
        return 0
    if options.cfg:
        showing = import_module("runner.cli.showing")
        showing.show_config(invocation, options.cfg, options.resolve, options.package)
        return 0
    if options.resolve or options.package:
        raise InputError("--resolve and --package go with --cfg job.")
    module = import_module(f"runner.cli.{_COMMANDS.get(command, 'running')}")
    return int(getattr(module, f"{command}_command")(invocation))


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        return 0
    except (OSError, MemoryError) as error:
        return _fail(f"The run could not finish: {error or 'out of memory'}", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)


def _fail(message: str, status: int) -> int:
    from runner.data.text import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    return status
