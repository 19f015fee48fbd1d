"""The 2020 paper's head on a pretrained trunk, as a transformer. Torch is imported only where it is used."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from tbdask.arrays import Floats


class DeepHead(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Layers of 1024, 512 and one output per label, trained on slices. The feature is the 512 layer.

    Without `trunk`, X holds activations [slice, value]. With it, X holds pictures [slice, pixels, pixels], and the
    module that `trunk` makes is tuned along with the head.
    """

    def __init__(self, epochs: int = 50, trunk: Callable[[], Any] | None = None, random_state: int = 0) -> None:
        self.epochs = epochs
        self.trunk = trunk
        self.random_state = random_state

    def fit(self, X: NDArray[Any], y: NDArray[np.integer]) -> Self:
        """`y` is [slice, label], with classes from 0, and -1 where a label is missing."""
        from tbdask.models.head_network import trained

        self.network_ = trained(
            X, np.asarray(y, np.int64).reshape(len(X), -1), self.trunk, self.epochs, self.random_state
        )
        return self

    def transform(self, X: NDArray[Any]) -> Floats:
        return self.network_.features(X)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        from tbdask.models.torch_tools import weights_of

        return weights_of(self.network_)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], trunk: Callable[[], Any] | None = None) -> Self:
        from tbdask.models.head_network import restored

        head = cls(trunk=trunk)
        head.network_ = restored(arrays, trunk)
        return head
