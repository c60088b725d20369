"""The works that the methods paragraphs cite, by the words that cite them."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Reference(NamedTuple):
    citation: str
    text: str
    doi: str


@cache
def references() -> list[Reference]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return [Reference(**row) for row in csv.DictReader(file)]


def cited_in(sentences: list[str]) -> list[Reference]:
    text = " ".join(sentences)
    return [each for each in references() if each.citation in text]
