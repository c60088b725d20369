"""Tables as people save them give the clean table's values, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import runner
from runner.config.keys.data import DataSpec
from runner.data.load import load
from tests.helpers import REFERENCE_DATA, bootstrap, fit, free, needs_reference_data, only, rows

X, Y = [0.5, 1.25, 2.0, 1234.5], [3.0, -4.75, 0.001, 8.0]
CLEAN = "dose,effect\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def columns(content, *names, encoding="utf-8", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode(encoding))
        table = load(DataSpec(path=str(path), **options), names).table
        return [list(table.numbers(table.require(name, "test"), is_time=True)) for name in names]

    return columns


SAVINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234,5", "1.234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Effect of dose, 2024\nRun 3;lab 2\n\n" + CLEAN,
    "comments": "# dose\n" + CLEAN.replace("\n2.0", "\n# checked, twice, by hand\n2.0"),
    "commented header": "# " + CLEAN.replace(",", " "),
    "units": CLEAN.replace("effect\n", "effect\nmg/L,%\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "trailer": CLEAN + "\nSource: our lab, bench 2, Tuesday\n",
    "totals": CLEAN + "Total,6.251\n",
    "a block of summaries": "id,"
    + CLEAN.replace("\n", "\na,")[:-2]
    + "\nMean,309.6,1.56\nSD,616.6,5.35\nCV%,199%,342%\nN,4,4\n",
    "subtotals": "id,"
    + CLEAN.replace("\n", "\na,")[:-2].replace("a,2.0", "Mean,0.875,-0.875\nb,2.0")
    + "Mean,618.25,4.0005\n",
    "one unit": CLEAN.replace("effect\n", "effect\n,mV\n"),
    "padding and case": CLEAN.replace("dose,effect", " Dose , EFFECT ").replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "separator hint": "sep=;\n" + GERMAN,
    "repeated header": CLEAN.replace("\n2.0", "\ndose,effect\n2.0"),
    "second table": CLEAN + "\nblank,signal\n1,2\n",
    "a dash for a unit": CLEAN.replace("effect\n", "effect\n-,-\n"),
    "a row of formats": CLEAN.replace("effect\n", "effect\n5s,14n\n"),
    "two rows of units": CLEAN.replace("effect\n", "effect\nuM,mV\nSmp,Avg\n"),
    "pages": ("Report\n" + CLEAN.replace("\n2.0", "\n\nReport\ndose,effect\n2.0")).replace(
        "effect\n", "effect\nmg,%\n"
    ),
    "remarks at the right": CLEAN.replace(",", " ").replace("8.0", "8.0  Not yet checked"),
    "a wide trailer": CLEAN.replace(",", "  ") + "\nDivide by 100 to get degrees, as in 40 = 0.4\n",
    "the first column again": "dose,effect,dose\n"
    + "".join(f"{x},{y},{x}\n" for x, y in zip(X, Y, strict=True)),
    "unicode minus": CLEAN.replace("-", "−"),
    "row numbers from R": '"dose" "effect"\n'
    + "".join(f'"{n + 1}" {X[n]} {Y[n]}\n' for n in range(4)),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_ordinary_savings(read, name):
    assert read(SAVINGS[name], "dose", "effect") == [X, Y]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((each, "Größe (µM)") for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        ("cp1251", "доза"),
        ("cp932", "用量"),
    ],
)
def test_encodings(read, encoding, name):
    assert read(CLEAN.replace("dose", name), name, "effect", encoding=encoding) == [X, Y]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y\n1,2\n2,<0.01\n3,4\n", "data.csv, row 3, column 'y': '<0.01'"),
        ("title\n\nx,y\n1,2\n# note\n\n2,12O.5\n3,1\n", "row 7, column 'y': '12O.5'"),
        ("x,y\n1,ND\n2,3\n3,4\n", "row 2, column 'y': 'ND'"),
        ("x;y\n1;1,234\n2;5,678\n", "data.decimal"),
        ("x;y\n1;1,5\n2;2.5\n", "decimal"),
        ("x,y\n1,2,5\n2,3,5\n", "more cells"),
        ("x y z\n1 2 3\n2 4\n3 4 5\n", "row 3: a cell is missing"),
        ("x,y\n03/04/2020,1\n05/04/2020,2\n", "data.dates"),
        ("x,y\n1,310\n2,-99.99\n3,312\n4,-99.99\n5,315\n", 'data.missing: ["-99.99"]'),
        ("x;y\n1;1.200\n2;980\n", "data.decimal"),
        ("x,y\n23:00:00,1\n01:00:00,2\n", "past midnight"),
        ("x,y\n1,inf\n", "finite"),
        ("x,y,y\n1,2,3\n", "more than one"),
        ("x,y\n1,2\n\nPlate 2\nx,y\n3,4\n", "data.range"),
        ("x,z\n1,2\n", "no column 'y'"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_doubtful_files_name_the_cause(read, content, words):
    with pytest.raises(runner.InputError) as error:
        read(content, "x", "y")
    assert words in str(error.value)


def test_options_settle_doubts(read):
    assert read("x;y\n1;1,234\n", "y", decimal="comma") == [[1.234]]
    assert read("x;y\n0,5;1,234\n", "y") == [[1.234]]
    assert read("x;y\n0,5;1.234\n", "y") == [[1234]]
    assert np.isnan(read("x,y\n1,***\n2,-99\n3,1\n", "y", missing=["***", -99])[0][:2]).all()
    assert read("1 2\n3 4\n", "b", names=["a", "b"]) == [[2, 4]]
    assert read("k,x,y\nk,1,2\n\nk,x,y\nk,3,4\n", "x", range="B4:C5") == [[3]]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        '"%B %d, %Y"',
        "%Y%m%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d-%b-%y",
    ],
)
def test_dates(read, spelling):
    dates = pd.to_datetime(["2020-01-02", "2020-01-25", "2020-03-01"])
    content = "t,y\n" + "".join(f"{date.strftime(spelling)},1\n" for date in dates)
    assert read(content, "t", "y", time_unit="days")[0] == [0, 23, 59]


def test_the_unit_of_a_trend_is_stated():
    dates = pd.date_range("2001-01-01", periods=40, freq="30D")
    result = fit(
        "y = a + b*t", pd.DataFrame({"t": dates, "y": np.arange(40) * 30.0}), free("a", "b")
    )
    assert rows(result).loc["b", "estimate"] == approx(365.2425) and "per year" in result.notes[0]


@given(
    st.lists(st.floats(-1e12, 1e12).filter(lambda x: "99" not in str(x)), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
)
def test_numbers_are_read_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("exact") / "d.csv"
    pd.DataFrame({"x": values, "y": 0.5}).to_csv(
        path, sep=separator, decimal="," if separator == ";" else ".", index=False
    )
    assert list(load(DataSpec(path=str(path)), ["x"]).table.numbers("x")) == values


def write_xls(frame, path):
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("runs")
    for row, cells in enumerate([list(frame), *frame.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row + 3, column + 1, cell)
    book.save(path)


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "xls", "parquet"])
def test_workbooks_and_parquet(tmp_path, suffix):
    frame, path = pd.DataFrame({"g": ["001", "001", "1", "1"], "y": Y}), tmp_path / f"d.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path)
    elif suffix == "xls":
        write_xls(frame, path)
    else:
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="cover")
            frame.to_excel(book, sheet_name="runs", startrow=3, startcol=1, index=False)
    found = bootstrap("sum(y)", str(path), group="g", N=50).estimates
    assert list(found["group"]) == ["001", "1"] and list(found["estimate"]) == [-1.75, 8.001]
    if suffix != "parquet":
        assert (
            only(bootstrap("sum(y)", {"path": str(path), "sheet": "Runs", "range": "B4:C6"}, N=50))[
                "estimate"
            ]
            == -1.75
        )


def test_replicates_across(tmp_path):
    (tmp_path / "d.csv").write_text("dose,A,,B,\n1,2,3,10,11\n2,4,,20,21\n")
    result = bootstrap(
        "sum(y*dose)",
        {"path": str(tmp_path / "d.csv"), "wide": {"names": "drug", "values": "y"}},
        group="drug",
        N=50,
    )
    assert list(result.estimates["estimate"]) == [13, 103] and "1 row left out" in " ".join(
        result.notes
    )


@pytest.mark.parametrize(
    "plate_map",
    [
        "drug,1,2,3\nA,x,x,\nB,z,z,\n\ndose,1,2,3\nA,1,10,\nB,1,10,\n",
        "Well;drug;dose\nA01;x;1\nA02;x;10\nB01;z;1\nB02;z;10\n",
    ],
)
def test_a_plate_grid_with_its_map(tmp_path, plate_map):
    (tmp_path / "d.txt").write_text("Reader 3\n\n\t1\t2\t3\nA\t0.5\t0.25\t9\nB\t2\t4\tOVER\n")
    (tmp_path / "map.csv").write_text(plate_map)
    data = {"path": str(tmp_path / "d.txt"), "grid": "od", "map": str(tmp_path / "map.csv")}
    result = bootstrap("sum(od*dose)", data, group="drug", N=50)
    assert list(result.estimates["estimate"]) == [3, 42]
    folder = result.save(tmp_path / "out")
    (tmp_path / "map.csv").unlink()
    assert runner.run(folder / "config.yaml").estimates.equals(result.estimates)


@needs_reference_data
class TestInstrumentAndAgencyFiles:
    def summary(self, name, column, **options):
        data = {"path": str(REFERENCE_DATA / "messy" / name)} | options
        return list(
            bootstrap("", data, statistics=[f"count({column})", f"sum({column})"], N=50).estimates[
                "estimate"
            ]
        )

    def test_noaa(self):
        values = np.loadtxt(REFERENCE_DATA / "messy" / "noaa_co2_mm_mlo.txt")[:, 3]
        names = ["year", "month", "date", "co2", "filled", "trend", "days"]
        assert self.summary("noaa_co2_mm_mlo.txt", "co2", names=names, missing=-99.99) == approx(
            [(values > 0).sum(), values[values > 0].sum()]
        )
        with pytest.raises(runner.InputError, match="-99.99"):
            self.summary("noaa_co2_mm_mlo.txt", "co2", names=names)

    def test_nasa(self):
        values = np.genfromtxt(
            REFERENCE_DATA / "messy" / "nasa_GLB.Ts+dSST.csv", delimiter=",", skip_header=2
        )[:, 1:13]
        wide = {"columns": "Jan:Dec", "names": "month", "values": "anomaly"}
        found = self.summary(
            "nasa_GLB.Ts+dSST.csv",
            "anomaly",
            wide=wide,
            missing="***",
            compute={"t": "Year + month_number/12"},
            where="t > 1881",
        )
        assert found == approx([np.isfinite(values[1:]).sum(), np.nansum(values[1:])])

    def test_multiskan(self):
        values = pd.read_excel(
            REFERENCE_DATA / "messy" / "multiskan_sky.xlsx", engine="calamine", header=None
        )[1][6:107]
        assert self.summary("multiskan_sky.xlsx", "A2") == approx([101, values.sum()])
        assert self.summary(
            "multiskan_sky.xlsx", "`Raw absorbance`", where='Well == "A 2"'
        ) == approx([101, values.sum()])

    def test_spectramax(self):
        lines = (
            (REFERENCE_DATA / "messy" / "spectramax190_utf16.txt")
            .read_text("utf-16")
            .splitlines()[3:12]
        )
        assert self.summary("spectramax190_utf16.txt", "A2") == approx(
            [9, sum(float(line.split("\t")[3]) for line in lines)]
        )
        assert self.summary("spectramax190_utf16.txt", "Time") == [9, 15 * 36]


def test_other_columns_do_not_change_a_reading(read):
    assert read('x,y,who\n1,2.125,"3,4"\n2,4.251,\n', "y") == [[2.125, 4.251]]
    assert (
        len(read("id,x,y\nA,1,2\n\nB,pre,BLQ\nB,1,5\n", "x", "y", missing=["pre", "BLQ"])[0]) == 3
    )


def test_columns_of_dates_share_an_origin(read):
    dosed, sampled = read(
        "a,b\n2024-01-01,2024-01-03 12:00\n2024-01-05,2024-01-09\n", "a", "b", time_unit="days"
    )
    assert list(np.subtract(sampled, dosed)) == [2.5, 4]
    assert read("t\nJan-24\nJul-24\nJan-25\n", "t")[0] == approx([2024, 2024.5, 2025], abs=0.005)


@pytest.mark.parametrize(
    ("flags", "where"), [(["", "bad", None], 'f != "bad"'), ([None, 1, 0], "f != 1")]
)
def test_where_keeps_unmarked_rows(flags, where):
    data = {"path": None, "columns": {"x": [1, 10, 100], "f": flags}, "where": where}
    assert only(bootstrap("sum(x)", data, N=50))["estimate"] == 101


def test_whole_numbers_inside_a_grid_are_readings(tmp_path):
    (tmp_path / "d.csv").write_text(",1,2,3\nA,1200,1201,9\nB,1,2,3\nC,5,5,5\n")
    assert (
        only(bootstrap("count(y)", {"path": str(tmp_path / "d.csv"), "grid": "y"}, N=50))[
            "estimate"
        ]
        == 9
    )


def test_thousands_points_beside_a_column_of_decimal_points(read):
    content = "dose;signal\n0.5;950\n1.5;1.204\n2.5;2.310\n"
    with pytest.raises(runner.InputError, match=r"'1\.204' is ambiguous"):
        read(content, "dose", "signal")


def test_unnamed_columns_are_not_used_in_a_fit(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("x,y,\n1,3,\n2,5,\n3,7.3,\n", encoding="utf-8")
    result = runner.run({"method": "fit", "model": "y = line(x)", "data": str(path)})
    assert result.estimates.set_index("name")["estimate"]["slope"] == pytest.approx(2.15)


def test_labels_that_differ_only_in_case_are_pointed_out():
    data = pd.DataFrame({"g": ["drug"] * 5 + ["Drug"] * 5, "x": np.arange(10.0)})
    result = runner.run({"method": "bootstrap", "statistics": "mean(x)", "group": "g"}, data=data)
    assert list(result.estimates["group"]) == ["drug", "Drug"]
    assert any("both 'drug' and 'Drug'" in note for note in result.notes)
