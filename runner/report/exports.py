"""Tables as Markdown and LaTeX. Users' text is escaped, so it stays text."""

import re

from runner.data.text import printable
from runner.report.tables import Shown

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown(shown: Shown) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", _one_line(text))

    rule = ["--:" if numeric else "---" for numeric in shown.numeric]
    rows = [
        list(map(escaped, shown.headings)),
        rule,
        *(list(map(escaped, row)) for row in shown.rows),
    ]
    notes = [f"{number}. {escaped(note)}" for number, note in enumerate(shown.footnotes, start=1)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *notes]).rstrip() + "\n"


def latex(shown: Shown) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    def line(row: list[str]) -> str:
        return " & ".join(map(escaped, row)) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in shown.numeric)
    notes = [
        rf"\par {{[}}{n}{{]}} {escaped(note)}" for n, note in enumerate(shown.footnotes, start=1)
    ]
    head = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(shown.headings), r"\hline"]
    return "\n".join([*head, *map(line, shown.rows), r"\hline", r"\end{tabular}", *notes]) + "\n"
