"""The command line and the API, as users meet them."""

import json
import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import runner
from runner.config.bundled import experiments
from runner.config.draft import read_draft
from runner.job import prepare
from tests.helpers import command, read_estimates, rows

STUDY = """\
method: fit
data: d.csv
model: y = a + NO*x^2
parameters: {a: [-.5, 010], NO: free}
"""


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "my work"
    folder.mkdir()
    (folder / "d.csv").write_text("x,y\n0,1\n1,3.1\n2,8.9\n3,19\n")
    (folder / "hill.yaml").write_text(STUDY)
    return folder / "hill.yaml"


@pytest.mark.parametrize("name", experiments())
def test_bundled_experiments_run_and_repeat(cli, name):
    assert (
        experiments()[name].read_text("utf-8").splitlines()[2]
        == f"#   python -m runner experiment={name}"
    )
    status, out, err = cli(f"experiment={name}", "workers=2")
    folder = Path("outputs", name, "v001")
    assert status == 0 and str(folder) in out and "could not be drawn" not in err
    assert json.loads((folder / "manifest.json").read_text())["status"] == "complete"
    assert list(folder.glob("figures/*.png")) and "<img" in (folder / "report.html").read_text(
        "utf-8"
    )
    moved = Path(shutil.move(folder, "moved"))
    assert cli(moved / "config.yaml", "workers=1", "figures=none")[0] == 0
    table = "summary.csv" if (moved / "summary.csv").exists() else "estimates.csv"
    assert (moved / table).read_bytes() == (folder / table).read_bytes()


def test_a_real_process_gives_the_apis_numbers(tmp_path):
    done = command("experiment=hill", "N=1e3", "seed=2", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and "dose50" in done.stdout
    saved = runner.load(tmp_path / "outputs/hill/v001").estimates
    assert_frame_equal(saved, runner.run("hill", N=1000, seed=2).estimates, check_exact=True)
    assert list(saved) == [
        "group",
        "name",
        "estimate",
        "se",
        "ci_low",
        "ci_high",
        "interval",
        "mc_error",
        "verdict",
        "note",
    ]


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("hill", {"polish": False, "N": 2e5}),
        ("sea_level", {"scheme": "circular"}),
        ("coin", {"N": 4e5, "interval": "bca"}),
        ("airshed", {"N": 1e6, "sampler": "random"}),
    ],
)
def test_workers_change_no_number(name, overrides):
    one, three = (runner.run(name, workers=each, **overrides).estimates for each in (1, 3))
    assert_frame_equal(one, three, check_exact=True)
    assert not one.equals(runner.run(name, seed=5, **overrides).estimates)


def test_a_users_file_wins_over_a_bundled_name_and_run_writes_nothing(cli, study):
    assert (
        list(runner.run(study).estimates["name"]) == ["a", "NO", "sse"]
        and not Path("outputs").exists()
    )
    assert cli(study, "figures=none")[0] == 0
    assert yaml.safe_load(Path("outputs/hill/v001/config.yaml").read_text())["parameters"]["a"] == [
        -0.5,
        10,
    ]


@pytest.mark.parametrize(
    ("word", "names"),
    [
        ("model=y = a + NO*(x > 1.5)^2", ["a", "NO"]),
        ("model=[y = a + NO*x, größe = 2*NO]", ["a", "NO", "größe"]),
        ("parameters.a=1", ["NO"]),
        ("+parameters.a={range:[0,5],min:0}", ["a", "NO"]),
        ("parameters.a.max=inf", ["a", "NO"]),
        ("n=1e2", ["a", "NO"]),
    ],
)
def test_overrides_as_people_type_them(cli, study, word, names):
    assert cli(study, word, "figures=none")[0] == 0
    assert list(read_estimates("outputs/hill/v001")["name"]) == [*names, "sse"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["replicate=3"], "Did you mean 'replicates'?"),
        (["parameters.a=[5,1]"], "parameters.a: the range [5, 1] is reversed"),
        (["parameters.b=1"], "no formula uses"),
        (["model=y = a + NO*xx"], "'xx' is not a column of d.csv"),
        (["model=yy = a + NO*x"], "no column 'yy'"),
        (["model=y = 2*x"], "nothing to fit"),
        (["model=y = a + NO*sine(x)"], "Did you mean 'sin'?"),
        (["parameters.x=1"], "column of this name"),
        (["N=yes"], "expected a number"),
        (["N=1,2"], "Add -m"),
        (["parameters.a=[.nan,1]"], "expected a number"),
        (["N=0", "level=95", "polsh=no"], "3 mistakes"),
        (["N=1e30"], "less than or equal"),
        (["data=absent.csv"], "no file absent.csv"),
        (["method=fits"], "Did you mean 'fit'?"),
        (["-m", "seed=1,2", "sede=3"], "Did you mean 'seed'?"),
        (["--frobnicate"], "unrecognized"),
    ],
)
def test_bad_input_gives_one_message_and_no_folder(cli, study, words, message):
    status, out, err = cli(study, *words)
    assert (status, out) == (2, "") and message in err and not Path("outputs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("_target_: os.system", "cannot name code"),
        ("seed: !!python/object/apply:os.getpid []", "tags are not allowed"),
        ("seed: ${oc.env:HOME}", "not expanded"),
        ("hydra: {run: {dir: ../elsewhere}}", "inside the current one"),
        ("hydra: {sweeper: {params: {output_dir: '../a,../b'}}}", "cannot be swept"),
        ("hydra: {sweeper: {params: {scheduler: '127.0.0.1:1'}}}", "cannot be swept"),
        ("hydra: {sweeper: {params: {seed: 'range(1000000000)'}}}", "limit"),
        ("scheduler: 127.0.0.1:1", "command line"),
        ("name: ../up", "names a folder"),
        ("output_dir: ../up", "inside the current one"),
        ("method: fit", "given twice"),
        ("\tseed: 1", "tabs"),
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(
                f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
            ),
            "limit",
        ),
        ("a: " + "[" * 5000, "limit"),
    ],
    ids=lambda each: each[:25],
)
def test_a_file_is_only_data(cli, study, line, message):
    study.write_text(f"{STUDY}{line}\n")
    status, _, err = cli(study)
    assert status == 2 and message in err and not Path("outputs").exists()


def test_keys_and_parameters_that_do_nothing_are_pointed_out(study):
    study.write_text(STUDY.replace("NO: free", "NO: free, spare: 3") + "polish: no\n")
    notes = " ".join(runner.run(study, method="bootstrap", N=100).notes)
    assert "Not used by method bootstrap: polish" in notes and "'spare' is unused" in notes


def test_a_comma_inside_a_flow_mapping(study):
    study.write_text(
        "method: bootstrap\ndata: d.csv\nstatistics: {r: corr(x,y), m: mean(max(x, y, 2))}\nN: "
        "100\n",
        encoding="utf-16",
    )
    assert rows(runner.run(study)).loc["m", "estimate"] == pytest.approx(8.25)


def test_functions_come_in_by_the_users_own_act(cli, study):
    Path("my.py").write_text("def bend(x, k):\n    return k * x**2\n")
    assert cli(study, "model=y = a + bend(x, NO)")[0] == 2
    assert cli(study, "model=y = a + bend(x, NO)", "--functions", "my.py", "figures=none")[0] == 0
    pd.testing.assert_series_equal(
        read_estimates("outputs/hill/v001")["se"], runner.run(study).estimates["se"], rtol=1e-6
    )
    assert "--functions" in cli("verify", "outputs/hill/v001")[2]


@pytest.mark.parametrize("method", ["fit", "bootstrap", "simulate", "mcmc"])
def test_new_writes_a_file_that_runs(cli, method):
    Path("runs.csv").write_text(
        "Runs in May\nid;Dose (mg);a\nu;1;2,5\nv;2;3,9\nw;3;6,2\nx;4;8\ny;5;9,9\n"
    )
    assert cli("new", "runs.csv", f"method={method}")[0] == 0
    assert cli("runs.yaml", "figures=none")[0] == 0
    assert "exists already" in cli("new", "runs.csv")[2]


def test_list_help_and_schema(cli):
    assert all(
        word in cli("list")[1]
        for word in ("sea_level", "michaelis_menten", "sigma_log", "time_mean")
    )
    assert "experiment=hill" in cli("--help")[1]
    published = Path(__file__).parents[1] / "docs" / "experiment.schema.json"
    schema = json.loads(cli("schema")[1])
    assert schema == json.loads(published.read_text())
    for path in experiments().values():
        jsonschema.validate(json.loads(json.dumps(yaml.safe_load(path.read_text("utf-8")))), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"method": "fit", "sampler": "sobal"}, schema)


WORDS = [
    "x",
    "y",
    "a",
    "1",
    "0",
    "-1",
    "1e999",
    "free",
    "auto",
    "fit",
    "true",
    "",
    "mean(x)",
    "y = a*x",
    "normal",
    "\0",
]
VALUES = st.recursive(
    st.sampled_from([*WORDS, None]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["a", "x", "path", "columns", "dist", "range", "min", "quantiles", "time", "model"]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=6,
)
BASE = {
    "data": {"columns": {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}},
    "parameters": {"a": [0, 5]},
    "N": 64,
}
MODELS = {"fit": "y = a*x", "bootstrap": "y = a*x", "mcmc": "y = a*x", "simulate": "z = 2*a"}


def result_or_input_error(experiment):
    try:
        assert len(prepare(read_draft(experiment), {}).run().findings.estimates)
    except runner.InputError as error:
        assert str(error)


@settings(max_examples=600)
@given(st.sampled_from(list(MODELS)), st.data(), VALUES)
def test_any_setting_gives_a_result_or_an_input_error(method, data, value):
    from runner.config.keys.validate import SPECS

    key = data.draw(st.sampled_from([*SPECS[method].model_fields, "hydra"]))
    result_or_input_error(BASE | {"method": method, "model": MODELS[method], key: value})


FORMULAS = st.recursive(
    st.sampled_from(["x", "y", "a", "2", "0", "pi", '"s"', "t", "C"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from([*"+-*/^<,=", "and", "=="]), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(
                [
                    "",
                    "log",
                    "mean",
                    "max",
                    "hill",
                    "final",
                    "quantile",
                    "where",
                    "count",
                    "corr",
                    "polynomial",
                ]
            ),
            inner,
        )
    ),
    max_leaves=5,
)


@settings(max_examples=600)
@given(st.sampled_from(list(MODELS)), FORMULAS, st.booleans())
def test_any_formula_gives_a_result_or_an_input_error(method, formula, as_statistic):
    change = (
        {"statistics": {"s": formula}}
        if as_statistic
        else {"model": f"{MODELS[method][0]} = {formula}"}
    )
    result_or_input_error(BASE | {"method": method, "model": MODELS[method]} | change)
