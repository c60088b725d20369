"""Every example in the manual runs. A fenced block's file name follows its language."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from runner.config.keys.data import DataSpec
from runner.config.keys.validate import ALL_KEYS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(cli, page):
    text = page.read_text("utf-8")
    shutil.copytree(ROOT / "experiments", ".", dirs_exist_ok=True)
    for language, name, body in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", text):
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(body, encoding="utf-8")
        if language == "yaml":
            status, _, err = cli(name, "figures=none", "output_dir=examples")
            assert status == 0, err
        elif language == "python":
            exec(body, {})
        elif language == "sh":
            for line in body.splitlines():
                status, _, err = cli(*shlex.split(line)[3:])
                assert status == 0 and "could not be drawn" not in err, err
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_every_key_is_documented():
    keys, data = ((ROOT / "docs" / name).read_text("utf-8") for name in ("keys.md", "data.md"))
    assert [key for key in ALL_KEYS if f"`{key}`" not in keys] == []
    assert [key for key in DataSpec.model_fields if key not in data] == ["frame"]
