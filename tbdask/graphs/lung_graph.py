"""The lung graph: supervoxels as nodes, and an edge where two of one lung share a face."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.contacts import Extents, touching
from tbdask.anatomy.grid import Volume
from tbdask.arrays import Floats, Indices, Reals
from tbdask.errors import ScanError
from tbdask.graphs.descriptor import descriptor, edge_weights


@dataclass(frozen=True)
class Layout:
    """Nodes, counted from 0, and the edges between them. Centres are (z, y, x)."""

    sides: NDArray[np.uint8]
    centres_mm: Reals
    volumes_ml: Reals
    edges: Indices

    @classmethod
    def of_lung(cls, regions: Volume[np.uint16], extents: Extents, side: int) -> Layout:
        """From one lung's supervoxels, numbered from 1."""
        centres_mm = extents.centres * regions.grid.spacing_mm + regions.grid.origin_mm
        volumes_ml = extents.sizes.astype(float) * regions.grid.voxel_ml
        return cls(np.full(len(volumes_ml), side, np.uint8), centres_mm, volumes_ml, touching(regions.voxels) - 1)

    @classmethod
    def side_by_side(cls, lungs: Sequence[Layout]) -> Layout:
        """No edge joins the lungs, even where they touch: a single one would halve every node's closeness."""
        firsts = np.cumsum([0, *(len(lung.sides) for lung in lungs[:-1])])
        return cls(
            np.concatenate([lung.sides for lung in lungs]),
            np.concatenate([lung.centres_mm for lung in lungs]),
            np.concatenate([lung.volumes_ml for lung in lungs]),
            np.concatenate([lung.edges + first for lung, first in zip(lungs, firsts, strict=True)]),
        )


@dataclass(frozen=True)
class LungGraph:
    """One layout, weighted in turn by each of the nodes' feature vectors."""

    layout: Layout
    features: Mapping[str, Floats]
    weights: Mapping[str, Reals]
    descriptors: Mapping[str, Reals]

    @classmethod
    def of(cls, layout: Layout, features: Mapping[str, Floats]) -> LungGraph:
        if not len(layout.edges):
            raise ScanError(
                f"The lungs hold {layout.volumes_ml.sum():.0f} mL, too little for two neighbouring supervoxels. "
                "Check the mask and the voxel size."
            )
        weights = {name: edge_weights(vectors, layout.edges) for name, vectors in features.items()}
        return cls(layout, features, weights, {name: descriptor(layout.edges, weights[name]) for name in weights})
