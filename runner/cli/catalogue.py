"""Commands that describe what is available."""

import json
import textwrap

from runner.cli.invocation import Invocation
from runner.cli.schema import json_schema
from runner.config.bundled import experiments
from runner.config.draft import read_draft
from runner.distributions.family import FAMILIES, argument_sets
from runner.formula.functions import FUNCTIONS, TESTS
from runner.formula.reducers import REDUCERS, TIME_REDUCERS
from runner.model.library import LIBRARY

_OPERATORS = ("add", "subtract", "multiply", "divide", "negative", *TESTS)


def _section(title: str, entries: dict[str, str]) -> None:
    print(title)
    width = max(map(len, entries)) + 2
    for name, text in entries.items():
        print(
            textwrap.fill(
                text, 100, initial_indent=f"  {name:{width}}", subsequent_indent=" " * (width + 2)
            )
        )
    print()


def list_command(invocation: Invocation) -> int:
    bundled = {name: read_draft(name).settings for name in experiments()}
    _section(
        "Bundled experiments (python -m runner experiment=NAME)",
        {name: f"{each['question']} ({each['method']})" for name, each in bundled.items()},
    )
    _section(
        "Library models (y = NAME(x))",
        {name: f"{curve.summary}: {', '.join(curve.ranges)}" for name, curve in LIBRARY.items()},
    )
    _section(
        "Distributions ({dist: NAME, ...}; also with quantiles or column, and min and max)",
        {name: "  or  ".join(argument_sets(name)) for name in FAMILIES} | {"empirical": "column"},
    )
    reducers = [
        f"{name}({', '.join(each.arguments)})" for name, each in REDUCERS.items() if name[0] != "_"
    ]
    _section(
        "Functions",
        {
            "elementwise": ", ".join(
                name for name in FUNCTIONS if name[0] != "_" and name not in _OPERATORS
            ),
            "over rows or draws": ", ".join(
                [*reducers, "return_level(x, period)", "fitted_quantile(x, p)"]
            ),
            "over time": ", ".join(TIME_REDUCERS),
        },
    )
    return 0


def schema_command(invocation: Invocation) -> int:
    print(json.dumps(json_schema(), indent=1))
    return 0
