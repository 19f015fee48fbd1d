"""Node embeddings as images: a two-dimensional histogram for each pair of columns."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from tbdask.arrays import Floats, Indices, Reals

BINS, CHANNELS = 28, 10

_BLUR_BINS = 1.5


def learn_borders(embeddings: Sequence[Floats]) -> Reals:
    """[column, border] between the bins, which hold equal shares of these nodes. The outer bins have no end.

    So no outlier stretches the range, and no heavy tail squeezes the other nodes into a corner.
    """
    return np.asarray(np.quantile(np.concatenate(embeddings), np.arange(1, BINS) / BINS, axis=0).T, np.float64)


def histograms(embeddings: Sequence[Floats], borders: Reals) -> Floats:
    """[scan, channel, bin of the first column, bin of the second], as shares of the scan's nodes."""
    images = np.empty((len(embeddings), CHANNELS, BINS, BINS), np.float32)
    for image, nodes in zip(images, embeddings, strict=True):
        bins = np.array([np.searchsorted(*pair) for pair in zip(borders, nodes.T, strict=True)])
        cells = np.ravel_multi_index((np.arange(CHANNELS)[:, None], bins[::2], bins[1::2]), image.shape)
        image[:] = np.bincount(cells.ravel(), minlength=image.size).reshape(image.shape) / len(nodes)
    return images


def softened(images: Floats) -> Floats:
    """Most bins hold one node or none. A blur lets near misses count, and the root evens out the noise of counts."""
    return np.asarray(np.sqrt(gaussian_filter(images, _BLUR_BINS, axes=(2, 3))))


def class_means(images: Floats, classes: Indices) -> Floats:
    return np.stack([images[classes == k].mean(axis=0) for k in range(classes.max() + 1)])


def telling_channels(images: Floats, classes: Indices) -> Indices:
    """The channels, from 0, where the classes' means differ more than on average.

    The measure is the share of a channel's variance that the means explain.
    """
    smooth = softened(images)
    explained, total = (
        values.var(axis=0, dtype=np.float64).sum(axis=(1, 2))
        for values in (class_means(smooth, classes)[classes], smooth)
    )
    shares = np.divide(explained, total, out=np.zeros_like(total), where=total > 0)
    return np.flatnonzero(shares >= min(shares.mean(), shares.max()))
