"""A Hydra user's habits."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from pytest import approx

import runner
from runner.config.draft import read_draft
from runner.config.references import escaped, resolved, unescaped

STUDY = """
defaults:
  - site: rural
  - _self_
method: simulate
model: y = u + k
parameters:
  u: ${site.wind}
  k: 1
statistics: {m: mean(y)}
N: 512
figures: none
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


@pytest.fixture
def study(cli):
    sites = {"site/urban.yaml": "wind: [1, 3]\nlabel: NO", "site/rural.yaml": "wind: [4, 6]"}
    write({"study.yaml": STUDY} | sites)
    return "study.yaml"


def mean_of(cli, *words):
    status, out, err = cli(*words)
    assert status == 0, err
    folder = Path(re.search("Saved in (.*)", out)[1])
    name = "summary.csv" if (folder / "summary.csv").exists() else "estimates.csv"
    return approx(pd.read_csv(folder / name)["estimate"].tolist(), abs=0.02)


def refusal(cli, *words):
    status, _, err = cli(*words)
    assert status == 2 and len(err) < 500
    return err


def test_a_group_is_chosen_and_its_values_overridden(cli, study):
    assert mean_of(cli, study) == [6]
    assert mean_of(cli, study, "site=urban") == [3]
    assert mean_of(cli, study, "site=urban", "site.wind=[0,2]") == [2]
    assert mean_of(cli, study, "parameters.k=${N}") == [517]
    assert runner.run(study, site="urban").estimates["estimate"][0] == approx(3, abs=0.02)
    assert "Did you mean 'urban'" in refusal(cli, study, "site=urbn")
    assert "nothing refers" in refusal(cli, study, "site.wnd=3")


@pytest.mark.parametrize("sweep", ["site=rural,urban", "site=glob(*)"])
def test_a_sweep_of_groups_stands_alone(cli, study, sweep):
    assert mean_of(cli, "-m", study, sweep, "parameters.k=0,10") in ([5, 15, 2, 12], [5, 2, 15, 12])
    for name in (study, "site/urban.yaml", "site/rural.yaml", "outputs/study/v001/3/manifest.json"):
        os.remove(name)
    assert cli("resume", "outputs/study/v001")[0] == cli("verify", "outputs/study/v001")[0] == 0
    assert mean_of(cli, "outputs/study/v001/config.yaml", "site=urban") == [2, 12]
    for path in Path("outputs").rglob("config.yaml"):
        assert "${" not in path.read_text()


def test_references_follow_a_swept_value_and_a_failed_job_loses_nothing(cli, study):
    words = ["parameters.u=${parameters.k}", "parameters.k=1,2"]
    assert mean_of(cli, study, "hydra.mode=MULTIRUN", *words) == [2, 4]
    assert mean_of(cli, study, "hydra.sweeper.params.site=urban,rural") == [3, 6]
    status, _, err = cli("-m", study, "site=nowhere,urban", "hydra.sweep.dir=both")
    assert status == 1 and "nowhere" in err and Path("both/1/estimates.csv").exists()


def test_each_site_brings_its_own_data(cli):
    write(
        {
            "p/study.yaml": "defaults: [site: '???']\nmethod: bootstrap\nstatistics: mean(x)",
            "p/site/a.yaml": "data: a.csv",
            "p/site/a.csv": "x,patient\n1,Private-name\n2,Bo\n3,Cy\n",
            "p/site/b.yaml": "# @package _global_\ndata: {path: tables/b.csv}",
            "p/tables/b.csv": "x\n4\n5\n6\n",
        }
    )
    assert "specify 'site'" in refusal(cli, "p/study.yaml")
    assert mean_of(cli, "-m", "p/study.yaml", "site=a,b", "figures=none") == [2, 5]
    Path("p").rename("moved")
    Path("outputs/study/v001/0/manifest.json").unlink()
    assert cli("resume", "outputs/study/v001")[0] == 0
    assert not any(
        b"Private-name" in each.read_bytes()
        for each in Path("outputs").rglob("*.*")
        if each.is_file()
    )


def test_the_composed_settings_are_shown(cli, study):
    plain, final = (yaml.safe_load(cli(study, "--cfg", "job", *w)[1]) for w in ([], ["--resolve"]))
    assert plain["parameters"]["u"] == "${site.wind}" and final["parameters"]["u"] == [4, 6]
    assert (final["N"], final["seed"]) == (512, 0) and not Path("outputs").exists()
    assert "site: rural, urban" in cli(study, "--help")[1] and "airshed_year" in cli("--help")[1]


def test_hydra_itself_composes_the_same(cli):
    write(
        {
            "c/main.yaml": "defaults: [base, lot: one, _self_, optional extra: none, "
            "override lot: two]\nN: 5",
            "c/base.yaml": "defaults: [site@here: a, _self_]\nN: 1\nplot: {x: '${here.x}', y: b}",
            "c/site/a.yaml": "x: ${.z}-${lot.n}\nz: zed",
            "c/lot/one.yaml": "n: first",
            "c/lot/two.yaml": "defaults: [one, _self_]\nm: ${..plot.y}",
        }
    )
    with initialize_config_dir(str(Path("c").resolve()), version_base=None):
        expected = OmegaConf.to_container(compose("main"), resolve=True)
        # Inside the caller's own Hydra app, too.
        assert read_draft("c/main.yaml").settled({}) == expected | {"N": "5", "name": "main"}


def test_a_config_dir_goes_before_the_bundled_files(cli):
    mine = STUDY.replace("- site", "- /site")
    write({"my/experiment/hill.yaml": mine, "my/site/rural.yaml": "wind: [0, 2]"})
    assert mean_of(cli, "--config-dir", "my", "experiment=hill") == [2]
    write({"my/other.yaml": STUDY, "my/experiment/big.yaml": "parameters: {k: 100}"})
    assert mean_of(cli, "--config-dir", "my", "--config-name", "other", "+experiment=big") == [101]


def test_a_bundled_experiment_is_extended_and_a_new_form_replaces_the_old(cli):
    changes = "parameters: {u: {dist: uniform, low: 1, high: 2}, Cin: {median: 0.2}, R: [0, 1]}"
    write({"mine.yaml": f"defaults: [/experiment: airshed]\nN: 512\n{changes}"})
    parameters = runner.run("mine.yaml").config["parameters"]
    assert parameters["u"] == {"dist": "uniform", "low": 1, "high": 2}
    assert parameters["Cin"] == {"dist": "lognormal", "median": 0.2, "sigma_log": 0.12}
    result = runner.run({"defaults": [{"experiment": "airshed"}], "N": 512}, weather="calm")
    assert result.config["parameters"]["u"]["median"] == 0.5


def test_a_named_folder_is_never_overwritten(cli, study):
    assert mean_of(cli, study, "hydra.run.dir=results/today") == [6]
    before = Path("results/today/estimates.csv").read_bytes()
    assert "never written over" in refusal(cli, study, "seed=1", "hydra.run.dir=results/today")
    assert "never written over" in refusal(cli, "-m", study, "hydra.sweep.dir=results/today")
    assert Path("results/today/estimates.csv").read_bytes() == before
    write({"named.yaml": "defaults: [study]\nhydra: {run: {dir: 'to/${site.label}'}}"})
    assert cli("named.yaml", "site=urban")[0] == 0 and Path("to/NO/report.html").exists()


DOUBLING = "a0: x\n" + "".join(f"a{n + 1}: ${{a{n}}}${{a{n}}}${{a{n}}}\n" for n in range(19))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question: ${oc.env:HOME}", "not expanded"),
        ("unused: ${${a}:HOME}", "not expanded"),
        ("defaults: [site: '${oc.env:HOME}']", "not expanded"),
        ("deep: {_target_: os.system}", "cannot name code"),
        ("hydra: {searchpath: ['pkg://os']}", "only run.dir"),
        ("hydra: {callbacks: {a: {b: c}}}", "only run.dir"),
        ("defaults: [override /hydra/launcher: joblib]", "load code"),
        ("up: ..\noutput_dir: ${up}/x", "inside the current one"),
        ("hydra.run.dir: /tmp/x", "inside the current one"),
        ("scheduler: 127.0.0.1:1", "command line"),
        ("question: ${a}\na: ${b}\nb: x${question}", "circle"),
        ("plot: {x: '${plot}'}", "circle"),
        (DOUBLING, "limit"),
        ("question: ${nothing.here}", "no 'nothing'"),
        ("defaults: [/extra/x]", "circle"),
        ("defaults: [absent]", "absent"),
    ],
)
def test_an_included_file_is_only_data(cli, study, text, message):
    write({"extra/x.yaml": f"# @package _global_\n{text}"})
    assert message in refusal(cli, study, "extra=x") and not Path("outputs").exists()


def test_lists_that_branch_without_end_are_refused(cli):
    write(
        {f"f{n}.yaml": f"defaults: [f{n + 1}@a, f{n + 1}@b]" for n in range(40)} | {"f40.yaml": ""}
    )
    assert "limit" in refusal(cli, "f0.yaml")


def test_settings_that_a_package_would_hide_are_refused(cli, study):
    write({"site/urban.yaml": "wind: 1\nparameters: {k: 5}"})
    assert "@package _global_" in refusal(cli, study, "site=urban")


def test_a_literal_dollar_brace_survives_saving(cli, study):
    assert cli(study, r"question=Is \${this} dear?", "hydra.run.dir=run")[0] == 0
    assert runner.load("run").config["question"] == "Is ${this} dear?"
    assert runner.run("run/config.yaml").config["question"] == "Is ${this} dear?"


@settings(max_examples=200)
@given(st.text("${}\\a:", max_size=9))
def test_any_text_can_be_escaped(text):
    assert unescaped(escaped(text)) == text
    assert resolved({"a": escaped(text), "b": "${a}"}, {}) == {"a": text, "b": text}


def test_tab_completion(cli, study, monkeypatch):
    monkeypatch.setattr("sys.argv", ["mc-runner"])
    assert cli("-sc", "install=bash")[1].strip().endswith("mc-runner")
    for line, expected in {
        "experiment=hi": "experiment=hill experiment=hill_shapes",
        "study.yaml site=u": "site=urban",
        "study.yaml param": "parameters.",
        "experiment=airshed parameters.C": "parameters.C0= parameters.Cin.",
    }.items():
        monkeypatch.setenv("COMP_LINE", f"mc-runner {line}")
        assert cli("-sc", "query=bash")[1].strip() == expected


def test_private_hydra_modules_are_used_in_one_file():
    users = [
        p.name
        for p in Path(runner.__file__).parent.rglob("*.py")
        if "hydra._" in p.read_text("utf-8")
    ]
    assert users == ["hydra_private.py"]


def test_many_small_groups_are_within_the_limit(cli):
    files = {f"g{n}/{name}.yaml": "" for n in range(8) for name in "abc"}
    files |= {f"g{n}/top.yaml": "defaults: [a, b, c, _self_]" for n in range(8)}
    write(files | {"s.yaml": f"defaults: {[{f'g{n}': 'top'} for n in range(8)]}"})
    assert len(read_draft("s.yaml").options) == 8


def test_nothing_that_was_chosen_is_dropped_without_a_word(cli, study):
    write({"lot/one.yaml": "size: 5", "lot/typo.yaml": "# @package global\nparameters: {k: 9}"})
    assert "nothing refers" in refusal(cli, study, "lot=one")
    assert "would be ignored" in refusal(cli, study, "lot=typo")
    write({"site/slip.yaml": "wind: 1\nparamters: {k: 9}"})
    assert "Did you mean 'parameters'" in refusal(cli, study, "site=slip")
    assert "is ${site.wind}" in refusal(cli, study, "parameters.u.min=0")
    write({"method/quick.yaml": "seed: 99", "model/double.yaml": "model: y = 2*u + k"})
    assert runner.run(study, method="quick").config["seed"] == 99
    assert mean_of(cli, study, "model=double") == [11]
    write({"next.yaml": STUDY + "draws_from: study.yaml"})
    assert "uses site=rural" in refusal(cli, "next.yaml", "site=urban")


def test_an_included_file_stays_inside_with_no_main_file(cli):
    write({"site/u.yaml": "# @package _global_\noutput_dir: ../up"})
    assert "inside the current one" in refusal(cli, "method=simulate", "site=u")


def test_an_experiment_goes_before_its_config_dirs_own_settings(cli):
    mine = "method: simulate\nparameters: {u: [0, 1]}\nstatistics: mean(u)\nseed: 7"
    write({"c/config.yaml": "N: 600\nseed: 1\noutput_dir: results", "c/experiment/mine.yaml": mine})
    assert cli("--config-dir", "c", "experiment=mine", "figures=none")[0] == 0
    config = runner.load("results/mine/v001").config
    assert (config["N"], config["seed"]) == (600, 7)


def test_own_keys_negative_values_and_a_callers_config():
    experiment = {"method": "simulate", "weather": -2, "parameters": {"u": [0, 1e-9]}, "N": 64}
    experiment["statistics"] = {"m": "mean(${weather}^2 + u)"}
    assert runner.run(experiment, weather=-3).estimates["estimate"][0] == approx(9)
    config = OmegaConf.create({"method": "simulate", "statistics": "mean(u)", "N": 64})
    config.parameters = {"u": {"dist": "normal", "mean": "${N}", "sd": 1e-6}}
    assert runner.run(config).estimates["estimate"][0] == approx(64)


def test_a_swept_group_named_like_a_key_runs_again(cli):
    write(
        {f"data/{n}.yaml": f"columns: {{x: [{k}, {k + 2}, {k + 4}]}}" for k, n in enumerate("ab")}
    )
    write({"s.yaml": "defaults: [data: a]\nmethod: bootstrap\nstatistics: mean(x)\nfigures: none"})
    assert mean_of(cli, "-m", "s.yaml", "data=glob(*)") == [2, 3]
    assert mean_of(cli, "outputs/s/v001/config.yaml", "data=b", "figures=none") == [3]
