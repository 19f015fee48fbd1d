"""The optional segmenter lungmask, a U-Net that is run slice by slice. Torch is imported only where it is used."""

import functools
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.grid import Volume
from tbdask.anatomy.sides import assign_sides
from tbdask.errors import ScanError, UsageError
from tbdask.pipeline.old_weights import refuse_old_format
from tbdask.store.records import Fingerprint

_SLICES_AT_ONCE_ON_GPU = 20  # on a CPU, a second slice would only cost memory


@dataclass(frozen=True)
class Lungmask:
    weights: Path
    sha256: str

    @classmethod
    def checked(cls, weights: Path | None) -> Self:
        """UsageError unless the package is there, and the file holds all of its network's weights."""
        try:
            from lungmask.mask import MODEL_URLS, get_model
        except ImportError as error:
            raise UsageError(
                f"--segmenter lungmask needs a package that cannot be imported ({error}). "
                "In tbdask's folder, run: pip install '.[lungmask]'"
            ) from None
        advice = f"Download {MODEL_URLS['R231'][0]}, and give that file with --lungmask-weights."
        if not weights or not weights.is_file():
            fault = f"There is no file {weights}" if weights else "lungmask needs its weights"
            raise UsageError(f"{fault}. {advice}")
        try:
            get_model("R231", str(weights))
        except Exception as error:  # torch raises whatever its unpickler runs into
            refuse_old_format(weights)
            raise UsageError(f"{weights} holds no weights for lungmask ({type(error).__name__}). {advice}") from None
        return cls(weights.absolute(), Fingerprint.of(weights).sha256)

    @property
    def mask_source(self) -> str:
        return f"lungmask {self.sha256[:12]}"

    def segment(self, ct: Volume[np.int16]) -> NDArray[np.uint8]:
        """1 = right and 2 = left, by position, whatever the network calls them."""
        # lungmask takes an array as DICOM stores it: rows run towards the back, and columns towards the left.
        labels = _inferer(self).apply(ct.voxels[:, ::-1, ::-1])[:, ::-1, ::-1]
        if not labels.any():
            raise ScanError("lungmask found no lung. Check that this is a chest CT, or give a lung mask with --masks.")
        return assign_sides(np.ascontiguousarray(labels), ct)


@functools.lru_cache(maxsize=1)
def _inferer(lungmask: Lungmask) -> Any:
    """A worker loads the network once."""
    import torch
    from lungmask import LMInferer

    logging.getLogger("lungmask").setLevel(logging.WARNING)  # it would print a line for every scan
    on_gpu = torch.cuda.is_available()
    torch.set_num_threads(1)
    return LMInferer(
        modelpath=str(lungmask.weights),
        force_cpu=not on_gpu,
        batch_size=_SLICES_AT_ONCE_ON_GPU if on_gpu else 1,
        tqdm_disable=True,
    )
