"""Random tables read back whole, and damaged input gives a message and never a traceback."""

import csv
import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.config.keys.data import DataSpec
from runner.config.yaml_text import dump_yaml, read_yaml
from runner.data.load import load

LABELS = ["SD", "ND", "NA", "None", "N", "se", "001", "1", "#3", "'=q", "-", "a, b", 'a "b"', "µ"]
LABELS += ["x;z", "Day 2", "1e5", "true", "A:", "<5", "mg", "max", "2020-01-01", "対照", "y", "+ve"]
LAYOUTS = ["comma", "semicolon", "tab", "pipe", "xlsx", "parquet"]


def written(frame, layout, random, folder):
    if layout == "parquet":
        frame.to_parquet(folder / "d.parquet")
        return folder / "d.parquet"
    header, body = list(frame), frame.to_numpy().tolist()
    above = [["Study 12"], ["Exported", "2024-05-06"], []][: random.integers(4)]
    units = [["" if name == "g" else "mg/L" for name in header]][: random.integers(2)]
    cut = random.integers(1, len(body))
    between = [[], header][: random.integers(3)]
    below = [[], ["Source: the second bench"]] if random.integers(2) else []
    lines = [*above, header, *units, *body[:cut], *between, *body[cut:], *below]
    if layout == "xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(folder / "d.xlsx")
        return folder / "d.xlsx"
    if layout == "semicolon":
        lines = [
            [str(c).replace(".", ",") if isinstance(c, float) else c for c in n] for n in lines
        ]
    text, separator = io.StringIO(), dict(zip(LAYOUTS, ",;\t|", strict=False))[layout]
    csv.writer(text, delimiter=separator).writerows(lines)
    (folder / "d.csv").write_bytes(text.getvalue().encode(random.choice(["utf-8-sig", "utf-16"])))
    return folder / "d.csv"


def random_table(random):
    size = random.integers(3, 30)
    numbers = {
        name: (random.normal(size=size) * 10.0 ** random.integers(4)).round(4) for name in "xy"
    }
    frame = pd.DataFrame({"g": random.choice(LABELS, size), **numbers})
    return frame[random.permutation(list(frame))]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_random_table_reads_back_whole(tmp_path, layout):
    for seed in range(40):
        random = np.random.default_rng(seed)
        frame = random_table(random)
        table = load(DataSpec(path=str(written(frame, layout, random, tmp_path))), "gxy").table
        codes, labels = table.coded_labels("g")
        assert list(labels[codes]) == list(frame["g"]), seed
        assert [list(table.numbers(name)) for name in "xy"] == [list(frame[n]) for n in "xy"], seed


PIECES = [
    *b'",;\t\n\r #\0\xff:/-',
    b"\n\n",
    b"Total",
    b"x,y",
    b"1:30",
    b"1/2/03",
    b"A,1,2\n",
    b"1e999",
]
OPTIONS = [{}, {}, {"grid": "y"}, {"wide": {}}, {"range": "A2:C9"}, {"read": 2}, {"verbatim": True}]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_gives_no_traceback(tmp_path, layout):
    for seed in range(60):
        random = np.random.default_rng(seed)
        path = written(random_table(random), layout, random, tmp_path)
        content = bytearray(path.read_bytes())
        for _ in range(random.integers(1, 6)):
            start, piece = random.integers(len(content) + 1), PIECES[random.integers(len(PIECES))]
            end = start + random.choice([0, 1, 20, 10**6], p=[0.5, 0.3, 0.15, 0.05])
            content[start:end] = piece if isinstance(piece, bytes) else [piece]
        path.write_bytes(content)
        with suppress(runner.InputError):
            table = load(DataSpec(path=str(path), **random.choice(OPTIONS)), "gxy").table
            assert len(table.coded_labels(table.require("g", "group"))[0]) == len(table)
            assert len(table.numbers(table.require("y", "model"), is_time=True)) == len(table)


WORDS = [
    "x",
    "t",
    "g",
    "a",
    "1",
    "0",
    '"b"',
    '"2020-01-02"',
    "2020-01-02",
    "mean(",
    "hill(",
    "log(",
]
WORDS += [
    "(",
    ")",
    ")",
    "+",
    "-",
    "*",
    "/",
    "^",
    "==",
    ">",
    ",",
    "=",
    " and ",
    "where=",
    "`",
    "1e999",
]


@pytest.mark.parametrize("key", ["model", "statistics", "data.where"])
def test_a_damaged_formula_gives_no_traceback(key):
    days = pd.date_range("2020-01-01", periods=6)
    data = pd.DataFrame({"x": np.arange(6.0), "y": [1, 3, 2, 5, 4, 7], "t": days, "g": [*"abcabc"]})
    whole = {"model": "y = a * x + 1", "statistics": "mean( x + 1 )", "data.where": "x > 1"}[key]
    base = {"method": "bootstrap", "N": 20, "statistics": "mean(y)", "parameters": {"a": [0, 1]}}
    for seed in range(150):
        random, words = np.random.default_rng(seed), whole.split()
        for _ in range(random.integers(1, 3)):
            start = random.integers(len(words) + 1)
            words[start : start + random.integers(2)] = random.choice(WORDS, random.integers(1, 3))
        with suppress(runner.InputError):
            assert len(runner.run(base, data=data, **{key: " ".join(words)}).estimates)


@settings(derandomize=True)
@given(st.text() | st.text(st.sampled_from("“”‘’\"' \xa0:,-#[]\\\n~a")))
def test_saved_settings_read_back(tmp_path_factory, text):
    path, saved = tmp_path_factory.mktemp("saved") / "config.yaml", {"question": text, text: [text]}
    path.write_text(dump_yaml(saved), encoding="utf-8")
    assert read_yaml(path) == saved
