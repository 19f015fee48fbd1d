import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tbdask.errors import OutageError, UsageError
from tbdask.store import claim as module
from tbdask.store.claim import CLAIMS, claimed


@pytest.fixture(autouse=True)
def quick_pulse(monkeypatch):
    monkeypatch.setattr(module, "_PULSE_S", 0.05)
    monkeypatch.setattr(module, "_GLANCE_S", 0.01)


def test_of_many_runs_that_start_at_once_one_goes_on(tmp_path):
    runs = 6
    start, decided = threading.Barrier(runs), threading.Barrier(runs)

    def contend(_):
        start.wait()
        try:
            with claimed(tmp_path):
                decided.wait(60)
                return True
        except UsageError:
            decided.wait(60)
            return False

    with ThreadPoolExecutor(runs) as threads:
        assert sum(threads.map(contend, range(runs))) == 1
    assert not list(tmp_path.iterdir())


def test_a_silent_run_elsewhere_loses_the_folder_and_its_drafts(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_SILENCE_S", 0.2)
    (tmp_path / CLAIMS).mkdir()
    (tmp_path / CLAIMS / "ab.json").write_text(json.dumps({"host": "node7", "process_space": "1 2", "pid": 1}))
    (tmp_path / ".draft-00-scans.csv").touch()
    said = []
    with claimed(tmp_path, said.append) as claim:
        claim.confirm()
        with pytest.raises(OutageError, match="no longer holds"):
            module.Claim(tmp_path, "ab").confirm()
    assert "process 1 on node7" in said[0]
    assert not list(tmp_path.iterdir())


def test_a_pulse_does_not_bring_a_lost_claim_back(tmp_path):
    with claimed(tmp_path) as claim:
        claim._delete()
        while claim._pulse() is None:
            time.sleep(0.01)
        assert not claim.is_held()
