"""Whether a cluster can do a run's work: the same tbdask, and a way to the inputs and the output."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

from distributed import Client, get_worker

from tbdask.errors import OutageError, TbdaskError, explained, some
from tbdask.inputs.dicom.series import Series
from tbdask.locations import Location
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.retirement import announce_sigterm
from tbdask.pipeline.tls import isolate_tls_failures
from tbdask.pipeline.work import Work
from tbdask.store.claim import Claim
from tbdask.version import __version__, build

_VERSION = "tbdask:__version__"  # The standard library looks this up, even where no code of ours could be loaded.
_MOST_SAMPLES = 8


@dataclass(frozen=True)
class Needs:
    build: str
    claim: Claim
    samples: tuple[tuple[str, Location], ...]  # inputs that the submitter can read, and what to call them
    backbone: Backbone | None = None
    torch: bool = False

    @classmethod
    def of(cls, claim: Claim, scans: Sequence[Work]) -> Self:
        samples = tuple(sample for sample in _samples(scans) if not _reading_fault(sample[1]))
        job = scans[0].job
        return cls(
            build(), claim, samples, scans[0].backbone if "deep" in job.features else None, job.needs_graph_network
        )


def check_cluster(client: Client, needs: Needs) -> None:
    """Raises OutageError, with the names of those of the present workers that are unfit."""
    if client.status != "running":
        raise OutageError("The client is closed, or has lost its Dask scheduler.")
    try:
        on_scheduler = client.run_on_scheduler(resolve_name, _VERSION)
    except ImportError as error:
        on_scheduler = error
    if fault := _version_fault(on_scheduler):
        raise OutageError(f"The scheduler {fault}")
    isolate_tls_failures()
    client.run_on_scheduler(isolate_tls_failures)
    versions = client.run(resolve_name, _VERSION, on_error="return")
    _refuse({worker: _version_fault(version) for worker, version in versions.items()})
    _refuse(client.run(_fault, needs, on_error="return"))


def await_a_worker(client: Client, needs: Needs) -> None:
    """One without tbdask would die of our first task. This task needs none, and still wakes an autoscaler."""
    client.submit(int, pure=False).result()
    check_cluster(client, needs)


def require(needs: Needs) -> None:
    """The same checks, once a run, by the worker itself. It may have joined after `check_cluster`."""
    isolate_tls_failures()
    announce_sigterm(worker := get_worker())
    _require_once(needs, worker.address)


@functools.lru_cache(maxsize=16)
def _require_once(needs: Needs, worker: str) -> None:
    if fault := _fault(needs):
        raise OutageError(f"The worker {worker} {fault}")


def _refuse(faults: Mapping[str, object]) -> None:
    # An OSError is a worker that has left meanwhile.
    found = {worker: fault for worker, fault in faults.items() if fault and not isinstance(fault, OSError)}
    if found:
        first = next(iter(found.values()))
        fault = first if isinstance(first, str) else _mismatch(f"of other code ({first!r})", build())
        raise OutageError(f"{len(found)} of {len(faults)} workers cannot be used: {some(found)}. The first {fault}")


def _version_fault(version: object) -> str | None:
    if isinstance(version, ImportError):
        return f"has no tbdask ({version}). Install tbdask {__version__} there."
    return _mismatch(version, __version__) if isinstance(version, str) and version != __version__ else None


def _mismatch(theirs: str, ours: str) -> str:
    return f"runs tbdask {theirs}, and the submitter {ours}. Install the same version everywhere."


def _fault(needs: Needs) -> str | None:
    if needs.build != build():
        return _mismatch(build(), needs.build)
    for name, path in needs.samples:
        if fault := _reading_fault(path):
            return f"cannot read the input {name} ({fault}) Workers need the inputs under the same paths, or on S3."
    if needs.torch and not find_spec("torch"):
        return "has no torch, which graph-cnn needs. Install tbdask's extra `deep` there."
    if needs.backbone and (fault := needs.backbone.fault()):
        return f"cannot compute deep features. {fault}"
    try:
        if not needs.claim.is_held():
            return f"cannot see the output {needs.claim.root}. Workers need it under the same path, or on S3."
        needs.claim.try_writing()
    except (OSError, TbdaskError) as error:
        return f"cannot write the output {needs.claim.root} ({explained(error)})"
    return None


def _reading_fault(path: Location) -> str | None:
    try:
        with path.open("rb") as file:
            file.read(1)
    except (OSError, TbdaskError) as error:
        return explained(error).removeprefix(f"{path}: ")
    return None


def _samples(scans: Iterable[Work]) -> Iterable[tuple[str, Location]]:
    """Of each kind of input, one file from each top folder or bucket, as a worker may have mounted only some."""
    by_place: dict[tuple[object, ...], tuple[str, Location]] = {}
    for work in scans:
        source = work.files.path
        scan = source.sample() if isinstance(source, Series) else source
        for kind, path in enumerate((scan, work.files.mask, work.lungmask and work.lungmask.weights)):
            if path and len(by_place) < _MOST_SAMPLES:
                place = path.parent.parts[:3] if isinstance(path, Path) else path.bucket
                if (kind, place) not in by_place and path.is_file():
                    by_place[kind, place] = f"of {work.store.id}" if work.files.is_private else str(path), path
    return by_place.values()
