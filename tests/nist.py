"""Read a NIST Statistical Reference Dataset: its model, starts, certified values and data."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Problem:
    model: str
    # By parameter: the two starts (nonlinear problems only), the value and its standard error.
    certified: pd.DataFrame
    sse: float
    data: pd.DataFrame


def read(path):
    text = path.read_text(encoding="ascii")
    header, _, body = text.rpartition("\nData:")
    names, *lines = body.strip().splitlines()
    data = pd.DataFrame(
        [map(float, line.split()) for line in lines if line.strip()], columns=names.split()
    )
    values = {
        name: list(map(float, numbers.split()))
        for name, numbers in re.findall(r"(?m)^ +([bB]\d+) +=?((?: +[-\d.E+]+){2,4}) *$", header)
    }
    certified = pd.DataFrame(
        values,
        index=["start1", "start2", "value", "se"][-len(values["b1" if "b1" in values else "B1"]) :],
    ).T
    if "B1" in values:
        terms = [f"B{n}*x{n}" if "x1" in data else f"B{n}*x^{n}" for n in range(1, len(values))]
        sse = re.search(r"(?m)^Residual +\d+ +(\S+)", header)[1]
        return Problem(f"y = B0 + {' + '.join(terms)}", certified, float(sse), data)
    model = re.search(r"(?ms)^ +((?:y|log\[y\]) += .*?)\+ +e *$", header)[1]
    model = " ".join(model.replace("[", "(").replace("]", ")").split())
    return Problem(model, certified, float(re.search(r"Sum of Squares: +(\S+)", header)[1]), data)


def digits(found, certified):
    with np.errstate(divide="ignore"):
        return float(np.min(-np.log10(np.abs(np.asarray(found) / np.asarray(certified) - 1))))
