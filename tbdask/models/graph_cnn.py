"""The 2019 paper's second classifier: a CNN on histograms of node embeddings. Torch is imported on first use."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.models.folds import assign_folds
from tbdask.models.histograms import CHANNELS, class_means, histograms, learn_borders, softened, telling_channels

_WEIGHTS = "network."
_OFFSET_ROUNDS = 200


class Scaling(NamedTuple):
    """From histograms to the network's input: softened, less the mean image, and with one spread for all bins."""

    channels: Indices
    centre: Floats
    spread: Floats

    @classmethod
    def learn(cls, images: Floats, channels: Indices) -> Self:
        soft = softened(images[:, channels])
        centre = soft.mean(axis=0)
        return cls(channels, centre, np.array((soft - centre).std() if np.ptp(soft, axis=0).any() else 1, np.float32))

    def apply(self, images: Floats) -> Floats:
        return np.asarray((softened(images[:, self.channels]) - self.centre) / self.spread)


class GraphCNN(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies scans, each an array [node, 20] of its four graphs' embeddings. Channels are counted from 1.

    After `fit`, `channels_` holds the channels in use and `epochs_` the number of epochs run.
    """

    def __init__(
        self, channels: Literal["all", "auto"] | Sequence[int] = "all", epochs: int = 50, random_state: int = 0
    ) -> None:
        self.channels = channels
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Sequence[Floats], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Scans with the same value in `groups` stay on one side of the split. Their order does not matter."""
        from tbdask.models.graph_network import logits, train

        check_consistent_length(X, y, groups)
        check_classification_targets(y)
        if self.epochs < 1:
            raise ValueError(f"Cannot train for {self.epochs} epochs. Give 1 or more.")
        self.classes_, classes = np.unique(np.asarray(y), return_inverse=True)
        scans = _checked(X)
        self.borders_ = learn_borders(scans)
        images = histograms(scans, self.borders_)
        names = np.zeros(len(scans)) if groups is None else np.asarray(groups)
        order = sorted(range(len(scans)), key=lambda scan: (images[scan].tobytes(), classes[scan], names[scan]))
        images, classes = images[order], classes[order]
        held_out = validation_scans(
            classes, np.arange(len(order)) if groups is None else names[order], self.random_state
        )
        if len(self.classes_) < 2 or not held_out.any():
            raise ValueError("Cannot train and validate on one class, or on one group a class.")

        self.class_means_ = class_means(images, classes)
        self.scaling_ = Scaling.learn(images, self._choose_channels(images, classes))
        inputs = self.scaling_.apply(images)
        self.weights_, self.epochs_ = train(inputs, classes, held_out, self.epochs, self.random_state)
        self.offsets_ = _offsets(logits(self.weights_, inputs, len(self.classes_)), classes)
        return self

    def predict_proba(self, X: Sequence[Floats]) -> Reals:
        from tbdask.models.graph_network import logits

        check_is_fitted(self)
        inputs = self.scaling_.apply(histograms(_checked(X), self.borders_))
        return np.asarray(softmax(logits(self.weights_, inputs, len(self.classes_)) + self.offsets_, axis=1))

    def predict(self, X: Sequence[Floats]) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @property
    def channels_(self) -> tuple[int, ...]:
        return tuple(int(channel) + 1 for channel in self.scaling_.channels)

    def class_means(self) -> Floats:
        """The training scans' mean histograms [class, channel, 28, 28] of all ten channels. Each adds up to 1."""
        check_is_fitted(self)
        return self.class_means_

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that prediction and `class_means` need."""
        return {
            "classes": self.classes_,
            "borders": self.borders_,
            "class_means": self.class_means_,
            "offsets": self.offsets_,
            **self.scaling_._asdict(),
            **{_WEIGHTS + name: array for name, array in self.weights_.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        cnn = cls()
        cnn.classes_, cnn.borders_ = arrays["classes"], arrays["borders"]
        cnn.class_means_, cnn.offsets_ = arrays["class_means"], arrays["offsets"]
        cnn.scaling_ = Scaling._make(arrays[name] for name in Scaling._fields)
        cnn.weights_ = {name.removeprefix(_WEIGHTS): arrays[name] for name in arrays if name.startswith(_WEIGHTS)}
        return cnn

    def _choose_channels(self, images: Floats, classes: Indices) -> Indices:
        if isinstance(self.channels, str) and self.channels in ("all", "auto"):
            return np.arange(CHANNELS) if self.channels == "all" else telling_channels(images, classes)
        if not len(self.channels) or not set(self.channels) <= set(range(1, CHANNELS + 1)):
            raise ValueError(
                f"Cannot use channels {self.channels!r}. Give 'all', 'auto' or numbers from 1 to {CHANNELS}."
            )
        return np.unique(self.channels).astype(np.intp) - 1


def validation_scans(classes: Indices, patients: NDArray[Any], seed: int) -> Mask:
    """A fifth of each class, in whole patients: at least one of them, but never the only one.

    Each class is split by itself, or else a rare one would leave fewer than five folds for all.
    """
    patient_of_scan = np.unique(patients, return_inverse=True)[1]
    held_out, waiting = np.zeros(len(classes), bool), np.ones(len(classes), bool)
    for k in np.argsort(np.bincount(classes), kind="stable"):  # a patient of several classes goes with the rarest
        members = waiting & np.isin(patient_of_scan, patient_of_scan[classes == k])
        if members.any():
            held_out[members] = assign_folds(np.zeros(members.sum()), patient_of_scan[members], 5, seed) == 1
        waiting &= ~members
    return held_out


def _checked(scans: Sequence[Floats]) -> list[Floats]:
    arrays = [np.asarray(nodes, np.float32) for nodes in scans]
    for index, nodes in enumerate(arrays):
        if nodes.shape[1:] != (2 * CHANNELS,) or not len(nodes) or not np.isfinite(nodes).all():
            raise ValueError(f"Scan {index}, of shape {nodes.shape}, must hold {2 * CHANNELS} finite values a node.")
    return arrays


def _offsets(logits: Reals, classes: Indices) -> Reals:
    """What to add to the logits for the mean probabilities to be the classes' shares.

    This undoes the balancing, and the drift of the last few steps, which would set the folds' probabilities apart.
    """
    shares = np.bincount(classes) / len(classes)
    offsets = np.log(shares) - logits.mean(axis=0)
    for _ in range(_OFFSET_ROUNDS):
        offsets += np.log(shares / softmax(logits + offsets, axis=1).mean(axis=0))
    return np.asarray(offsets)
