"""A package of two small kernels stands in for tbdask's own. Each process tells how many of them it compiled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tbdask
from tbdask import kernel_cache

LOOPS = """
from tbdask.compiled import kernel
from sample.constants import FACTOR

@kernel
def scaled(value):
    return FACTOR * value

@kernel
def shifted(value):
    return scaled(value) + 1
"""
CALL = (
    "from sample.loops import *; print(shifted(10), len(scaled.stats.cache_misses) + len(shifted.stats.cache_misses))"
)
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "sample").mkdir()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "sample/loops.py").write_text(LOOPS)
    (tmp_path / "sample/constants.py").write_text("FACTOR = 2")
    return tmp_path


def start(site, before="pass"):
    variables = {"HOME": site / "home", "TMPDIR": site / "tmp", "PYTHONPATH": Path(tbdask.__file__).parents[1]}
    command = sys.executable, "-B", "-c", f"{before}\n{CALL}"
    return subprocess.Popen(command, cwd=site, env=variables, stdout=subprocess.PIPE, text=True)


def value_and_compiled(process):
    return tuple(map(int, process.communicate(timeout=300)[0].split()))


def test_two_processes_compile_once_and_again_when_an_imported_constant_changes(site):
    (site / "sample/__pycache__").touch()  # Not even root can write there, as in a read-only install.
    first, second = map(value_and_compiled, [start(site), start(site)])
    assert sorted([first, second]) == [(21, 0), (21, 2)]
    assert len(list(site.glob("home/.cache/tbdask/*.nbc"))) == 2
    (site / "sample/constants.py").write_text("FACTOR = 3")
    assert value_and_compiled(start(site)) == (31, 2)


def test_files_that_were_cut_short_are_replaced(site):
    value_and_compiled(start(site))
    next(site.rglob("*scaled*.nbi")).write_bytes(b"")
    code = next(site.rglob("*shifted*.nbc"))
    code.write_bytes(code.read_bytes()[:100])
    assert [value_and_compiled(start(site)) for _ in range(2)] == [(21, 2), (21, 0)]


def test_a_full_disk_stops_no_kernel(site):
    assert value_and_compiled(start(site, FULL_DISK)) == (21, 2)
    assert not list(site.rglob("*.nbc"))


@pytest.fixture
def places(site, monkeypatch):
    """In the order of preference."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(site / "chosen"))
    monkeypatch.setattr("tempfile.tempdir", str(site / "tmp"))
    monkeypatch.setenv("HOME", str(site / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (site / "tmp").chmod(0o1777)
    names = "chosen/tbdask", "sample/__pycache__", "home/.cache/tbdask", f"tmp/tbdask-kernels-{os.getuid()}"
    return [site / name for name in names]


def locator(site):
    return kernel_cache.Locator.from_function(start, str(site / "sample/loops.py"))


def block(places):
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.touch()


@pytest.mark.parametrize("blocked", range(4))
def test_the_first_writable_place_is_taken_and_kept_private(site, places, blocked):
    block(places[:blocked])
    assert locator(site).folder == places[blocked]
    assert places[blocked].stat().st_mode & 0o077 == 0


def give_away(folder):
    if os.getuid():
        pytest.skip("Only root can give a folder to another user.")
    os.chown(folder, 12345, 12345)


def replace_by_link(folder):
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))


@pytest.mark.parametrize(
    "expose",
    [
        lambda folder: folder.chmod(0o777),
        lambda folder: folder.parent.chmod(0o777),
        give_away,
        lambda folder: give_away(folder.parent),
        replace_by_link,
    ],
)
def test_a_place_that_others_can_change_is_passed_over(site, places, expose):
    places[0].mkdir(parents=True)
    expose(places[0])
    assert locator(site).folder == places[1]


def test_without_any_place_kernels_still_run(site, places):
    block(places)
    names = {}
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        exec(
            compile(
                LOOPS.replace("from sample.constants import FACTOR", "FACTOR = 2"), site / "sample/loops.py", "exec"
            ),
            names,
        )
    assert names["shifted"](10) == 21
