"""Tables as Markdown and LaTeX. Users' text is escaped, so it stays text."""

import re
import unicodedata

from runner.data.text import printable
from runner.report.tables import Shown, column_parts, on_one_line

# In characters.
_PAGE_WIDTH = 72
_SYMBOLS = "mu times cdot pm - leq geq approx neq rightarrow infty prime surd"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **dict(zip("µ×·±−≤≥≈≠→∞′√", (f"$\\{name}$" for name in _SYMBOLS.split()), strict=True)),
    "−": "$-$",
    "°": r"$^\circ$",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "æ": r"\ae{}",
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown(shown: Shown) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", _one_line(text))

    rule = ["--:" if numeric else "---" for numeric in shown.numeric]
    rows = [
        list(map(escaped, shown.headings)),
        rule,
        *(list(map(escaped, row)) for row in on_one_line(shown).rows),
    ]
    notes = [f"{number}. {escaped(note)}" for number, note in enumerate(shown.footnotes, start=1)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *notes]).rstrip() + "\n"


def _in_latex(character: str) -> str:
    """With no package. What pdfLaTeX cannot set is left to XeTeX and LuaTeX, or shown by number."""
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    name = unicodedata.name(character, "")
    base, *marks = list(unicodedata.normalize("NFKD", character))
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?([A-Z]+)", name):
        letter = greek[2].lower().replace("lamda", "lambda")
        if "Α" <= character <= "ω":
            return f"$\\{letter if greek[1] == 'SMALL' else letter.title()}$"
    if name.startswith(("SUPERSCRIPT", "SUBSCRIPT")) and (base.isascii() or base == "−"):
        return f"${'^' if name.startswith('SUPER') else '_'}{{{base.replace('−', '-')}}}$"
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"\ifdefined\Umathchar {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"


def latex(shown: Shown, is_divisible: bool = False) -> str:
    """A table whose first column names its rows may be divided, to fit the page."""

    def escaped(text: str) -> str:
        return "".join(map(_in_latex, unicodedata.normalize("NFC", _one_line(text))))

    def cell(text: str, is_number: bool) -> str:
        first, _, second = text.partition("\n")
        if not (is_number and second):
            return escaped(text)
        lines = rf"{escaped(first)}\\{{\scriptsize {escaped(second)}}}"
        return r"\begin{tabular}[t]{@{}r@{}}" + lines + r"\end{tabular}"

    def tabular(places: list[int]) -> list[str]:
        head, *body = (
            " & ".join(cell(row[place], shown.numeric[place]) for place in places) + r" \\"
            for row in (shown.headings, *shown.rows)
        )
        columns = "".join("r" if shown.numeric[place] else "l" for place in places)
        opening = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline"]
        return [*opening, *body, r"\hline", r"\end{tabular}"]

    parts = column_parts(shown, _PAGE_WIDTH) if is_divisible else [[*range(len(shown.headings))]]
    tables = "\n\n\\medskip\n".join("\n".join(tabular(part)) for part in parts)
    notes = [
        rf"\par {{[}}{n}{{]}} {escaped(note)}" for n, note in enumerate(shown.footnotes, start=1)
    ]
    return "\n".join([tables, *notes]) + "\n"
