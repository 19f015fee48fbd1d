"""From a scan's rows of the tables to all that the model takes of it. Neither labels nor other scans play a part."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.arrays import Floats, Indices
from tbdask.errors import UsageError
from tbdask.findings.results import ZONES
from tbdask.models.samples import evenly_spaced

FINDINGS, CLINICAL, ACQUISITION = RECORDS = "measurements", "clinical", "acquisition"
TEXTURES = {
    "descriptors": "shape of the lung graph",
    "nodes": "texture of the lung's regions",
    "slices": "texture of the slices",
    "projections": "projections of the lungs",
    "deep": "deep features",
}
LUNGS = tuple(SIDE_NAMES.values())

_SIZES = {"nodes": "volume_ml", "slices": "pixels"}
_NOT_FEATURES = {"scan", "side", "node", "slice", "x_mm", "y_mm", "z_mm", *_SIZES.values()}
_SMALLEST_PART = 0.2  # of the usual size. The texture of a sliver is mostly noise.
_DEEP_SLICES = 32
_DEEP_CHANNELS = 512

Record = dict[str, float | str]  # by column, without what is missing


class Profile(NamedTuple):
    """Both by table. A texture is [lung, feature]: NaN for an absent lung, and one row if it is of the whole scan."""

    records: dict[str, Record]
    textures: dict[str, Floats]


def profiles_by_scan(frames: Mapping[str, pd.DataFrame]) -> dict[str, Profile]:
    """`frames` holds some scans' rows, by table."""
    profiles = {scan: Profile({}, {}) for rows in frames.values() for scan in rows["scan"].unique()}
    for table, rows in frames.items():
        if table in RECORDS:
            for scan, record in _records(rows):
                profiles[scan].records[table] = record
        elif table in TEXTURES:
            for scan, texture in _deep(rows) if table == "deep" else _textures(table, rows):
                profiles[scan].textures[table] = texture
    return profiles


def stacked(profiles: Sequence[Profile], table: str, width: int) -> Floats:
    """[scan, lung, feature]. What describes a whole scan stands for both lungs."""
    values = np.full((len(profiles), len(LUNGS), width), np.nan, np.float32)
    for own, profile in zip(values, profiles, strict=True):
        if (texture := profile.textures.get(table)) is None:
            continue
        if texture.shape[1] != width:
            raise UsageError(
                f"A scan's table '{table}' gives {texture.shape[1]} features, and the model takes {width}. "
                "Compute all scans' features with the same settings."
            )
        own[:] = texture
    return values


def _records(rows: pd.DataFrame) -> Iterator[tuple[str, Record]]:
    for row in rows.to_dict("records"):
        scan = row.pop("scan")
        known = {name: value for name, value in row.items() if not pd.isna(value)}
        yield scan, {name: value if isinstance(value, str) else float(value) for name, value in known.items()}


def _textures(table: str, rows: pd.DataFrame) -> Iterator[tuple[str, Floats]]:
    values = rows[[name for name in rows if name not in _NOT_FEATURES]].to_numpy(np.float32)
    sides = rows["side"].to_numpy(np.str_) if "side" in rows else np.full(len(rows), "both")
    places = rows[["z_mm", _SIZES[table]]].to_numpy(np.float64) if table in _SIZES else None

    def pooled(own: Indices) -> NDArray[Any]:
        return values[own[0]] if places is None else _pooled(values[own], *places[own].T)

    for scan, own in rows.groupby("scan", observed=True).indices.items():
        lungs = [own[sides[own] == side] for side in LUNGS] if sides[own[0]] in LUNGS else [own]
        found = {lung: pooled(parts) for lung, parts in enumerate(lungs) if len(parts)}
        absent = np.full_like(next(iter(found.values())), np.nan)
        yield scan, np.array([found.get(lung, absent) for lung in range(len(lungs))], np.float32)


def _pooled(values: Floats, z_mm: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
    """The largest and smallest of a lung's parts, their mean, and each zone's. Cube roots tame the long tails."""
    kept = sizes >= _SMALLEST_PART * np.median(sizes)
    values, z_mm, sizes = np.cbrt(values[kept]), z_mm[kept], sizes[kept]
    zone = np.digitize(z_mm, np.linspace(z_mm.min(), z_mm.max(), len(ZONES) + 1)[1:-1])
    weights = np.vstack([sizes, sizes * (zone == np.arange(len(ZONES))[:, None])])
    weights[~weights.any(axis=1)] = sizes
    return np.vstack([values.max(axis=0), values.min(axis=0), weights @ values / weights.sum(axis=1)[:, None]]).ravel()


def _deep(rows: pd.DataFrame) -> Iterator[tuple[str, Floats]]:
    """Each channel's mean and largest activation over evenly spaced slices. A channel's cells lie side by side."""
    activations, numbers = rows["deep"].to_numpy(), rows["slice"].to_numpy()
    for scan, own in rows.groupby("scan", observed=True).indices.items():
        used = own[np.argsort(numbers[own])][evenly_spaced(len(own), _DEEP_SLICES)]
        values = np.stack(activations[used], dtype=np.float32)
        starts = np.unique(np.arange(_DEEP_CHANNELS) * values.shape[1] // _DEEP_CHANNELS)
        channels = np.add.reduceat(values, starts, axis=1)
        yield scan, np.append(channels.mean(axis=0), channels.max(axis=0))[None]
