"""No row or value is dropped or changed on a guess, and each fix that is suggested works."""

import json
import re
import unicodedata
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import runner
from runner.config.keys.data import DataSpec
from runner.data.load import load
from tests.helpers import bootstrap, command, fit, only, rows

PLATE = ",1,2\nA,{0},{0}\nB,{0},{0}\n"
FIX = re.compile(r'data\.\w+: (?:\[.*?\]|"[^"]*"|[\w:]+)')


def total_of(folder, content, formula="y", settings=""):
    """The sum of a formula over a file's rows, through an experiment file."""
    (folder / "d.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    lines = ["method: bootstrap", "data: d.csv", "N: 20", f"statistics: {{s: 'sum({formula})'}}"]
    (folder / "e.yaml").write_text("\n".join([*lines, settings]), encoding="utf-8")
    return only(runner.run(folder / "e.yaml"))["estimate"]


# The file, any settings, and the total under each fix in the order that the message gives them.
DOUBTS = {
    "a marker": ("x,y\n1,1\n2,---\n3,2\n4,***\n", "", [3]),
    "a second marker": ("x,y\n1,1\n2,---\n3,2\n4,Ice\n", "data.missing: '---'", [3]),
    "small nines": ("y\n-9.99\n-9.99\n0.5\n1\n1.5\n", "", [3, -16.98]),
    "nines and a marker": ("y\n-999\n?\n1\n2\n3\n", "data.missing: '?'", [6, -993]),
    "nines with a comma": ("x;y\n1;-99,9\n2;1,5\n3;2,5\n4;3\n", "", [7, -92.9]),
    "flags": ("x y\n1 1.5*\n2 2#\n3 3\n", "", [6.5]),
    "one unit": ("x,y\n1,5 mg\n2,10 mg\n", "", [15]),
    "percentages": ("x,y\n1,5%\n2,10%\n", "", [15]),
    "a decimal mark": ("x;y\n1;1,234\n2;2,000\n", "", [3234, 3.234]),
    "day or month": ("y\n01/02/2020\n01/03/2020\n", "data.time_unit: days", [29, 1]),
    "year first": ("y\n20-01-13\n20-01-14\n", "data.time_unit: days", [365, 1]),
    "a century": ("y\n31/12/68\n31/12/69\n31/12/01\n", "data.time_unit: days", [365 + 12053]),
    "hours or minutes": ("y\n0:30\n1:00\n", "", [5400, 90]),
    "midnight": ("y\n23:00:00\n23:30:00\n0:00:00\n", "data.time_unit: hours", [70.5, 46.5]),
    "a flagged row": ("x,y\n1,1\n##2,2\n3,4\n", "", [5, 7]),
    "a label with #": ("g,y\na,1\n#b,2\nc,4\n", "", [5, 7]),
    "stale summaries": ("g,y\na,1\nb,2\nMean,7\nSD,5\n", "", [3, 15]),
    "a wordy row": ("x,y\n1,1\n2,2\n\nnew probe,put in\n3,4\n", "", [3]),
    "a lone marker": ("y\n" + "0\n1\n" * 6 + "99.99\n", "", [6, 105.99]),
    "early years": ("y\n31/12/25\n31/12/45\n", "data.time_unit: days", [7305]),
    "a race": ("d,y\n2023-06-01,25:15\n2023-06-02,26:00\n", "", [184_500, 3075]),
    "two tables": ("450\nt,y\n0:00:00,1\n\n620\nt,y\n0:00:00,2\n", "", [1]),
    "two grids": ("a\n" + PLATE.format(1) + "\nb\n" + PLATE.format(2), "data.grid: y", [4, 12]),
    "a late letter": (b"g,y\n" + (b"a" * 999 + b",0\n") * 9000 + b"\xb5,1\n", "", [1]),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_each_fix_works_as_typed(tmp_path, name):
    content, settings, totals = DOUBTS[name]
    with pytest.raises(runner.InputError) as error:
        total_of(tmp_path, content, settings=settings)
    fixes = FIX.findall(str(error.value))
    found = [
        total_of(
            tmp_path, content, settings=fix if fix[:9] == settings[:9] else f"{settings}\n{fix}"
        )
        for fix in fixes
    ]
    assert found == approx(totals), error.value


@pytest.mark.parametrize("cell", ["ND", "12O.5", "#REF!", "BLQ", "not detected", "1-2", "5 g"])
def test_a_reading_is_never_advised_to_be_missing(tmp_path, cell):
    with pytest.raises(runner.InputError, match="row 4") as error:
        total_of(tmp_path, f"x,y\n1,1\n2,2\n3,{cell}\n4,3 mg\n")
    assert not FIX.search(str(error.value))


@pytest.mark.parametrize(
    ("content", "total"),
    [
        ("g,y\nND,1\nND,2\nMN,4\nSD,30\nSD,25\nSD,31\n", 93),
        ("g,y\nND,1\nND,2\nMN,4\nSD,1.5\n", 8.5),
        ("g,y\nND,1\nSD,2\nTotal,3\n", 3),
        ("g,y\nShell,1\nBP,2\nTotal,4\n", 7),
        ("g,y\nMin,1\nMean,2\nMax,4\nMin,3\nMean,5\nMax,9\nMin,0\n", 24),
        ("g,y\na,1\na,2\nSubtotal,3\nb,4\nb,5\nSubtotal,9\nGrand total,12\n", 12),
        ("g;y\na;1,5\nb;2,25\nc;3\nMean;2,25\nSD;0,75\nN;3\n", 6.75),
        ("g,y\na,10\nb,20\nA Total,30\nc,5\nd,6\nTotal (all),41\n", 41),
        ("g,y\na,1.1\nb,2.2\nc,3.3\nTotal,6.7\n", approx(6.6)),
        ("g,y,z\nAnn,31,162\nBob,45,181\nMax,52,181\nMinh,61,162\n", 189),
        ("g,y\n#1,1\n#2,2\n# 3,4\n", 7),
        ("x,y\n1,1\n\n2,2\n\nSite closed\n", 3),
        ("g,y\na,1\n\nDay two\nb,2\n", 3),
        ("t,y\n0:00:00,1\n0:05:00,2\n0:00:00\n\nResults\n,1,2\nA,5,6,Max V\n", 3),
    ],
)
def test_rows_go_only_if_they_are_certainly_not_data(tmp_path, content, total):
    assert total_of(tmp_path, content) == total


@pytest.mark.parametrize(
    "content",
    [",1,2\nA,1,2\nC,3,4\n", ",1,12\nA,1,2\nB,3,4\n", ",1,2\nA,1,2\n\nB,3,4\n"],
)
def test_a_grid_may_skip_rows_and_columns(tmp_path, content):
    assert total_of(tmp_path, content, settings="data.grid: y") == 10


@pytest.mark.parametrize(
    "content",
    ["x,y\n1,1\n\nDay two\n2,2\n", "x,y\n1,1\n2,2\n\n3,failed\n", "x\n1\n2\nnot detected\n"],
)
def test_text_among_the_data_stops_the_run(tmp_path, content):
    with pytest.raises(runner.InputError, match="row [45]"):
        total_of(tmp_path, content, "x*y" if "y" in content[:3] else "x")


class TestDates:
    DAYS = pd.date_range("2023-05-28", periods=8, freq="D")

    @pytest.mark.parametrize("unit", ["years", "hours"])
    @pytest.mark.parametrize(
        "form", ["%m/%d/%y", "%Y%m%d", "%Y-%m-%dT00:00+02:00", "%d %b %Y 12:00 AM"]
    )
    @pytest.mark.parametrize(
        ("test", "total"),
        [('t >= "2023-06-01"', 4), ("t < 2023-05-30", 2), ('t == "2023-06-02"', 1)],
    )
    def test_compared(self, tmp_path, unit, form, test, total):
        content = "t,y\n" + "".join(f"{day.strftime(form)},1\n" for day in self.DAYS)
        settings = f"data.where: {test}\ndata.time_unit: {unit}"
        assert total_of(tmp_path, content, settings=settings) == total

    @pytest.mark.parametrize("test", ["t > 01/06/2023", 't > "2023-13-45"', 'y > "2023-06-01"'])
    def test_what_is_no_clear_date_is_refused(self, test):
        data = {"frame": pd.DataFrame({"t": self.DAYS, "y": 1.0}), "path": None, "where": test}
        with pytest.raises(runner.InputError, match="date"):
            bootstrap("sum(y)", data)

    def test_as_an_origin(self):
        data = {"frame": pd.DataFrame({"t": self.DAYS, "y": np.arange(8) * 2.0}), "path": None}
        found = fit('y = line(t - "2023-06-01")', data | {"time_unit": "days"})
        assert list(rows(found)["estimate"][:2]) == approx([8, 2])

    def test_with_a_clock_column(self, tmp_path):
        content = "Date,Time\n14/03/2021,12:00\n14/03/2021,24:00\n15/03/2021,06:00\n"
        with pytest.raises(runner.InputError) as error:
            total_of(tmp_path, content, "Date + Time")
        (fix,) = FIX.findall(str(error.value))
        assert total_of(tmp_path, content, "Date + Time", fix) == 0.5 + 1 + 1.25

    @pytest.mark.parametrize(
        "cells",
        [
            "23:00:00 25:30:00",
            "23:00:00 1.01:30:00",
            "0_days_23:00:00 1_days_01:30:00",
            "2020-01-01_00:00 2020-01-02_24:00 2020-01-01_00:30",
            "1/13/2020 1/14/2020_1:00_PM 1/13/2020_11:30_AM",
        ],
    )
    def test_hours(self, tmp_path, cells):
        content = "y,x\n" + "".join(f"{cell.replace('_', ' ')},1\n" for cell in cells.split())
        assert total_of(tmp_path, content, settings="data.time_unit: hours") == 48.5

    @pytest.mark.parametrize("cell", ["today", "now", "March 5", "5 Mar"])
    def test_none_is_completed_from_the_calendar(self, tmp_path, cell):
        with pytest.raises(runner.InputError, match=cell):
            total_of(tmp_path, f"y,x\n1 March 2020,1\n{cell},1\n")


class TestPlates:
    VALUES = np.arange(192.0).reshape(2, 8, 12) / 8 + 0.5
    NUMBERS = "\t".join(map(str, range(1, 13)))

    def line(self, read, row):
        return "\t".join(map(str, self.VALUES[read, row]))

    def export(self, shape):
        letters, line, numbers = list(enumerate("ABCDEFGH")), self.line, self.NUMBERS
        if shape == "a line for each read":
            body = [f"{a}\t{line(0, n)}\t450\n\t{line(1, n)}\t620" for n, a in letters]
            return [f"\t{numbers}", *body]
        if shape == "side by side, with no letters":
            body = [f"\t{'' if n else 24.5}\t{line(0, n)}\t\t{line(1, n)}" for n, _ in letters]
            return [f"\tTemperature\t{numbers}\t\t{numbers}", *body, "", "~End"]
        if shape == "side by side":
            body = [f"{a}\t{line(0, n)}\t\t{a}\t{line(1, n)}" for n, a in letters]
            return [f"450\t{numbers}\t\t620\t{numbers}", *body]
        blocks = [
            [
                f"0:0{read}:00\t37\t{line(read, 0)}",
                *(f"\t\t{line(read, n)}" for n in range(1, 8)),
                "",
            ]
            for read in range(2)
        ]
        return [f"Time\tTemperature\t{numbers}", *blocks[0], *blocks[1]]

    @pytest.mark.parametrize(
        ("shape", "name"),
        [
            ("a line for each read", "620"),
            ("side by side, with no letters", "2"),
            ("side by side", "620"),
            ("kinetic", "0:01:00"),
        ],
    )
    def test_one_of_several_reads(self, tmp_path, shape, name):
        layout = ["", "Layout", f"\t{self.NUMBERS}", "A" + "\tSPL" * 12, "B" + "\t-" * 12]
        path = tmp_path / "plate.txt"
        path.write_text("\n".join(["Plate 1", "", *self.export(shape), *layout]))
        with pytest.raises(runner.InputError, match="holds 2 grids"):
            load(DataSpec(path=str(path), grid="od"), ["od"])
        for choice, read in ("1", 0), (name, 1):
            table = load(DataSpec(path=str(path), grid="od", read=choice), ["od"]).table
            assert list(table.numbers("od")) == list(self.VALUES[read].ravel())
            assert list(table.frame["well"].iloc[[0, 13, -1]]) == ["A1", "B2", "H12"]

    def test_a_layout_beside_the_readings(self, tmp_path):
        content = "od,1,2,,drug,1,2\nA,1,2,,A,x,z\nB,4,8,,B,x,z\n"
        settings = "data.grid: y\ndata.map: d.csv\ndata.where: drug == 'z'"
        assert total_of(tmp_path, content, settings=settings) == 10

    def test_the_second_of_two_kinetic_tables(self, tmp_path):
        content = "450\n\nt,T 450,y\n0:00:00,37,1\n\n620\n\nt,T 620,y\n0:00:00,37,2\n0:01:00,37,3\n"
        found = [total_of(tmp_path, content, settings=f"data.read: {n}") for n in (450, 620)]
        assert found == [1, 5]


class TestWorkbooks:
    @pytest.fixture
    def book(self):
        import openpyxl

        book = openpyxl.Workbook()
        for row in [("g", "y"), ("a", 1), (None, 2), ("b", 4), (None, 8)]:
            book.active.append(row)
        return book

    def run(self, book, folder, statistic="sum(y)", group=(), **data):
        book.save(folder / "d.xlsx")
        return bootstrap(statistic, {"path": str(folder / "d.xlsx"), **data}, N=20, group=group)

    @pytest.mark.parametrize(
        ("cell", "words"), [("#DIV/0!", "error"), ("#REF!", "error"), ("=B2*2", "no saved value")]
    )
    @pytest.mark.parametrize("place", ["B2", "B4", "B5"])
    def test_a_cell_with_no_value(self, book, tmp_path, cell, words, place):
        book.active[place] = cell
        with pytest.raises(runner.InputError, match=f"row {place[1]}, column 'y'.*{words}"):
            self.run(book, tmp_path)

    def test_merged_labels(self, book, tmp_path):
        book.active.merge_cells("A2:A3")
        book.active.merge_cells("A4:A5")
        assert list(self.run(book, tmp_path, group="g").estimates["estimate"]) == [3, 12]

    def test_hidden_rows_and_sheets(self, book, tmp_path):
        book.active.row_dimensions[3].hidden = True
        old = book.create_sheet("old", 0)
        old["A1"], old["A2"], old.sheet_state, book.active = "y", 100, "hidden", 1
        found = self.run(book, tmp_path)
        assert only(found)["estimate"] == 15
        assert "hidden rows" in found.notes[0] and "hidden sheets" in found.notes[1]
        totals = [only(self.run(book, tmp_path, sheet=each))["estimate"] for each in (1, "old")]
        assert totals == [15, 100]

    def test_two_sheets_of_data(self, book, tmp_path):
        book.copy_worksheet(book.active)["B2"] = 2
        with pytest.raises(runner.InputError) as error:
            self.run(book, tmp_path)
        names = [json.loads(fix.partition(": ")[2]) for fix in FIX.findall(str(error.value))]
        assert [only(self.run(book, tmp_path, sheet=n))["estimate"] for n in names] == [15, 16]

    def test_a_note_in_the_last_row(self, book, tmp_path):
        book.active["A1048576"] = "checked"
        assert only(self.run(book, tmp_path))["estimate"] == 15
        book.active["CA1048576"] = "checked"
        with pytest.raises(runner.InputError, match="column CA and row 1048576"):
            self.run(book, tmp_path)

    def test_a_run_of_over_a_day(self, book, tmp_path):
        for row, days in zip(range(2, 6), (0.25, 0.5, 1, 1.25), strict=True):
            book.active.cell(row, 2, days).number_format = "h:mm:ss"
        assert only(self.run(book, tmp_path, time_unit="days"))["estimate"] == 3


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["Контроль", "Опыт"]),
        ("shift_jis", ["対照群", "投与群"]),
        ("gb18030", ["空白对照组", "高剂量实验组"]),
        ("cp949", ["정상 대조군", "고용량 실험군"]),
        ("cp1252", ["Größe", "Kälte"]),
    ],
)
def test_labels_in_other_encodings(tmp_path, encoding, labels):
    path = tmp_path / "d.csv"
    path.write_text("g,y\n" + "".join(f"{g},{y}\n" for g in labels for y in range(4)), encoding)
    found = bootstrap("sum(y)", str(path), group="g", N=20)
    assert list(found.estimates["group"]) == labels and "was read as" in found.notes[0]


def test_a_named_encoding(tmp_path):
    content = "Größe,x\n1,1\n2,1\n".encode("mac_roman")
    with pytest.raises(runner.InputError, match="data.encoding"):
        total_of(tmp_path, content, "Größe")
    assert total_of(tmp_path, content, "Größe", "data.encoding: mac_roman") == 3


def test_labels_stay_as_typed_but_for_their_unicode_form(tmp_path):
    labels = ["é", unicodedata.normalize("NFD", "é"), "'=q", "=q"]
    (tmp_path / "d.csv").write_text("g,y\n" + "".join(f"{g},1\n" for g in labels), "utf-8")
    found = bootstrap("sum(y)", str(tmp_path / "d.csv"), group="g", N=20).estimates
    assert dict(zip(found["group"], found["estimate"], strict=True)) == {"é": 2, "'=q": 1, "=q": 1}


Y = [1.0, 2.2, 2.9, 4.3, 5.0, 5.8]
HOURS = pd.to_timedelta([-1, 0, 1.5, 23, 25, 50], "h")
STAMPS = pd.Timestamp("2024-03-30", tz="Europe/Berlin") + HOURS
ODD_COLUMNS = {
    "lists": [[1], [1], [2], [2], [], None],
    "dicts": [{"a": 1}] * 6,
    "complex": np.arange(6) * 1j,
    "intervals": pd.cut(Y, 2),
    "bytes": [b"\xff"] * 6,
    "mixed": [1, "a", None, 2.5, time(1), Decimal(1)],
    "sparse": pd.arrays.SparseArray([0, 0, 1, 1, 0, 0]),
    "periods": pd.period_range("2020-01", periods=6, freq="M"),
}
FRAMES = {
    "odd columns": pd.DataFrame({"t": np.arange(6, dtype="float32") / 3, "y": Y, **ODD_COLUMNS}),
    "durations": pd.DataFrame({"t": HOURS, "y": Y}),
    "zones": pd.DataFrame({"t": STAMPS, "y": Y}),
    "objects": pd.DataFrame({"t": [date(2020, 1, n) for n in range(1, 7)], "y": map(Decimal, Y)}),
    "nullable": pd.DataFrame({"t": pd.array([1, 2, None, 4, 5, 6]), "y": pd.Categorical(Y)}),
    "polars": pl.DataFrame({"t": list(HOURS.to_pytimedelta()), "y": Y, "z": [[1]] * 6}),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_run_and_verify(tmp_path, name):
    result = fit("y = line(t)", FRAMES[name], figures=[])
    assert rows(result).loc["slope", "estimate"] > 0
    again = runner.run(result.save(tmp_path) / "config.yaml")
    assert list(again.estimates["estimate"]) == approx(list(result.estimates["estimate"]), 1e-9)


def test_curly_quotes(tmp_path):
    settings = "question: 'Is it “safe”, or “not”?'\ndata.missing: [“*”, “n.a.”]"
    assert total_of(tmp_path, "x,y\n1,*\n2,n.a.\n3,1\n4,2\n", settings=settings) == 3
    assert command("e.yaml", "figures=[]", cwd=tmp_path).returncode == 0
    saved = runner.run(tmp_path / "outputs/e/v001/config.yaml")
    assert saved.config["question"] == "Is it “safe”, or “not”?"
