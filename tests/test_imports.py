"""What tbdask imports, against what it declares and what a command needs."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import tbdask
from tbdask.store.results import Results

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def named(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_libraries():
    nodes = [node for file in ROOT.glob("tbdask/**/*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules} - {"tbdask", "_typeshed", *sys.stdlib_module_names}
    installed = packages_distributions()
    return {named(installed.get(package, [package])[0]) for package in packages}


def test_the_declared_libraries_are_those_that_are_imported():
    extras = PROJECT["optional-dependencies"]
    declared = set(map(named, PROJECT["dependencies"] + extras["deep"] + extras["lungmask"] + extras["s3"]))
    imported = imported_libraries()
    assert imported - declared == {"distributed"}  # an extra of dask
    assert declared - imported == {"python-gdcm"}  # pydicom decodes JPEG with it


def packages_after(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return set(re.findall(r"^import time: +\d+ \| +\d+ \| +(\w+)", done.stderr, re.MULTILINE))


def test_help_imports_no_library_but_typer():
    beyond = packages_after("-m", "tbdask", "--help") - packages_after("-c", "import typer")
    assert beyond - sys.stdlib_module_names == {"tbdask"}


def test_a_run_starts_without_what_only_models_and_tables_need():
    packages = packages_after("-c", "import tbdask.pipeline.preload, tbdask.pipeline.run")
    assert "distributed" in packages
    assert not packages & {"boto3", "dask_image", "igraph", "openpyxl", "pandas", "sklearn", "torch", "xarray"}


def test_the_public_signatures_can_be_inspected():
    functions = [getattr(tbdask, name) for name in tbdask.__all__] + list(vars(Results).values())
    signatures = [inspect.signature(function) for function in functions if inspect.isfunction(function)]
    assert len(signatures) > 4
