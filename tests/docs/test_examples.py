"""Each page's examples, run in order as a reader would, in a folder that the README's examples have been run in.

What needs a scheduler, S3 or a download is parsed and not run. So is the demo, which tests/test_cli.py runs.
"""

import contextlib
import inspect
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from unittest.mock import MagicMock, patch

import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import tbdask
from tbdask.cli import app
from tbdask.job import Job
from tests.docs.manual import PAGES, README, ROOT, blocks, inline, name_of
from tests.inputs import dicoms
from tests.pipeline.cohorts import case, save

ONLY_PARSED = re.compile(r"s3://|--scheduler|--segmenter lungmask|^tbdask demo")
IMAGECLEF_FINDINGS = "LeftLungAffected RightLungAffected LungCapacityDecrease Calcification Pleurisy Caverns".split()  # noqa: SIM905
COMMANDS = get_command(app).commands
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]


def write_inputs(folder):
    """The files that the manual takes a reader to have."""
    rows = []
    for index in range(10):
        (chest, labels), name = case(index), f"scan-{index + 1:02}.nii.gz"
        save(folder / ("scans" if index < 8 else "new-scans") / name, chest.ct.voxels, chest.ct.grid)
        save(folder / "masks" / name, chest.lungs, chest.ct.grid)
        rows.append(
            (name, ("LOW", "HIGH")[labels["Infiltrate"]], labels["Cavity"], 30 + 7 * index % 40, index % 3 // 2)
        )
    table = pd.DataFrame(rows, columns=["Filename", "Severity", "Cavity", "Age", "HIV"])
    table[:8].to_csv(folder / "labels.csv", index=False)
    table[8:].to_csv(folder / "new-labels.csv", index=False)
    challenge = {"SVR_Severity": table.Severity} | {f"CTR_{name}": table.index % 2 for name in IMAGECLEF_FINDINGS}
    table[["Filename"]].assign(**challenge)[:6].to_csv(folder / "TrainingSet_metaData.csv", index=False)
    dicoms.write(folder / "export", dicoms.series(chest.ct.voxels.T, chest.ct.grid.affine))
    shutil.copytree(ROOT / "jobs", folder / "jobs")
    (folder / "manifest.csv").write_text(
        next(b.content for b in blocks(ROOT / "docs/inputs.md") if "manifest" in b.info)
    )


def follow(page, folder, client):
    with contextlib.chdir(folder), patch("tbdask.pipeline.run.local_cluster", lambda _: contextlib.nullcontext(client)):
        for block in blocks(page):
            language, _, file = block.info.partition(" ")
            if file:
                Path(file).write_text(block.content, encoding="utf-8")
            elif language == "python":
                run_python(block.content, page)
            elif language == "toml" or re.match(r"\w+ = ", block.content):
                Path("job.toml").write_text(block.content, encoding="utf-8")
                Job.load(Path("job.toml").absolute())
            elif not language:
                for line in block.content.replace("\\\n", "").splitlines():
                    run_line(line)


def run_python(code, page):
    if "dask_jobqueue" not in code:
        exec(compile(code, name_of(page), "exec"), {})
        return
    with patch.dict(sys.modules, dask_jobqueue=MagicMock()), patch("tbdask.run") as run:
        exec(code, {})
    bound = inspect.signature(tbdask.run).bind(*run.call_args.args, **run.call_args.kwargs)
    Job.load(**bound.arguments.get("settings", {}))


def run_line(line):
    if line.startswith("tbdask "):
        _, command, *arguments = shlex.split(line, comments=True)
        COMMANDS[command].make_context(command, list(arguments))
        if not ONLY_PARSED.search(line):
            done = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
            assert done.exit_code == 0, f"{line}\n{done.output}"
    elif target := re.match(r"make (\S+)", line):
        assert f"\n{target[1]}:" in (ROOT / "Makefile").read_text(encoding="utf-8"), line
    elif extra := re.match(r"pip install '\.\[(\w+)\]'", line):
        assert extra[1] in EXTRAS, line
    elif script := re.search(r"python (?:-m )?(benchmarks[./]\w+)", line):
        assert (ROOT / f"{script[1].replace('.', '/')}.py").exists(), line


@pytest.fixture(scope="module")
def after_the_readme(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    write_inputs(folder)
    follow(README, folder, client)
    return folder


def test_the_readme(after_the_readme):
    assert len(list(after_the_readme.glob("results/reports/*.html"))) == 8
    assert len(list(after_the_readme.glob("lesions/*.nii.gz"))) == 8
    assert tbdask.open(after_the_readme / "new-results").predictions.set_index("scan").shape == (2, 2)


@pytest.mark.parametrize("page", [page for page in PAGES if page != README and blocks(page)], ids=name_of)
def test_a_page(page, after_the_readme, client, tmp_path):
    follow(page, shutil.copytree(after_the_readme, tmp_path / "copy"), client)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_in_running_text_have_those_options(page):
    for code in (token.content for token in inline(page, "code_inline")):
        if named := re.match(r"tbdask ([a-z]+)", code):
            options = {option for parameter in COMMANDS[named[1]].params for option in parameter.opts}
            assert {*re.findall(r"--[\w-]+", code)} <= options, code
