"""Holds or kills workers as they begin a scan's `supervoxels`, so that a test need not race with the run.

Workers preload this file. It is steered through the files of a folder.
"""

import json
import os
import signal
import time
from pathlib import Path

from distributed import get_worker

from tbdask.pipeline.stages import supervoxels

STAGE, EVERY_SCAN = "supervoxels", "every scan"

# Of three scans on two workers, the first is one task and the last is spread. These tasks then meet the gate.
ROUTES = {"s0": "whole_scan", "s2": "parcellate"}


class Gate:
    """`env` puts the gate into workers, whether `dask worker` or a run's local cluster starts them."""

    def __init__(self, folder):
        self._folder = folder
        self.env = {"GATE": str(folder), "DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([__file__])}

    def hold(self, scan=EVERY_SCAN):
        self._forget()
        (self._folder / f"{scan}.hold").touch()

    def kill(self, scan):
        self._forget()
        (self._folder / f"{scan}.kill").touch()

    def open(self):
        for file in (*self._folder.glob("*.hold"), *self._folder.glob("*.kill")):
            file.unlink()

    def held(self):
        """The process ids of the workers that have been held since the last `hold`."""
        return {int(file.stem) for file in self._folder.glob("*.held")}

    def met(self):
        """The kinds of task that have been held or killed since the last `hold` or `kill`."""
        return {file.stem for file in self._folder.glob("*.met")}

    def wait(self, run):
        """Until a worker is held. Its scan has then finished `volumes`, and the run cannot end."""
        return run.until(self.held, "a worker to reach the gate")

    def _forget(self):
        for file in (*self._folder.glob("*.held"), *self._folder.glob("*.met")):
            file.unlink()

    def _pass(self, scan):
        met = self._folder / f"{get_worker().get_current_task()[0]}.met"
        if (self._folder / f"{scan}.kill").exists():
            met.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        for order in (self._folder / f"{name}.hold" for name in (scan, EVERY_SCAN)):
            if order.exists():
                met.touch()
                (self._folder / f"{os.getpid()}.held").touch()
            while order.exists():
                time.sleep(0.05)


def dask_setup(_worker):
    gate, open_voxels = Gate(Path(os.environ["GATE"])), supervoxels.open_voxels

    def gated(lungs):
        gate._pass(lungs.parent.parent.name.removesuffix(".zarr"))
        return open_voxels(lungs)

    supervoxels.open_voxels = gated
