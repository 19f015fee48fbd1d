import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tbdask.texture.batches import LANES
from tbdask.texture.steering import local_frames


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    "eigenvalues", [(3, 2, 1), (1, 1e-2, 1e-4), (1, 0.999, 0), (1, 1, 0), (1, 0, 0), (1, 1, 1), (0, 0, 0)]
)
def test_frames_are_orthonormal_eigenvectors_strongest_first(eigenvalues, scale):
    turns = Rotation.random(LANES, rng=0).as_matrix()
    turns[:3] = [np.roll(np.eye(3), shift, axis=0) for shift in range(3)]
    matrices = turns * eigenvalues @ turns.mT
    batch = np.empty((1, 9 * LANES), np.float32)
    local_frames((scale * matrices[:, *np.triu_indices(3)]).T.astype(np.float32).reshape(1, -1), batch)
    frames = batch.reshape(3, 3, LANES).transpose(2, 0, 1)
    np.testing.assert_allclose(frames @ frames.mT, np.broadcast_to(np.eye(3), frames.shape), atol=1e-5)
    np.testing.assert_allclose(
        frames @ matrices @ frames.mT, np.broadcast_to(np.diag(eigenvalues), frames.shape), atol=1e-5
    )
