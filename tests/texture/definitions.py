"""The features straight from their definitions in docs/methods.md, in float64 on whole volumes."""

import itertools
import math

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter
from scipy.special import sph_harm_y


def fourier_hog(hu, inside):
    gz, gy, gx = (gaussian_filter(hu, 1, order) for order in ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
    energy = gx**2 + gy**2 + gz**2
    strength = np.sqrt(energy / (gaussian_filter(energy, 4) + 100))
    polar, azimuth = np.arctan2(np.hypot(gx, gy), gz), np.arctan2(gy, gx)
    for degree in range(4):
        orders = range(degree + 1)  # the negative orders mirror the positive ones, which so count twice
        scales = [math.sqrt(4 * math.pi / (2 * degree + 1) * (2 if order else 1)) for order in orders]
        fields = np.array(
            [scale * strength * sph_harm_y(degree, order, polar, azimuth) for order, scale in enumerate(scales)]
        )
        blurs = np.array([gaussian_filter(fields, sigma, axes=(1, 2, 3))[:, inside] for sigma in (1, 2, 4, 8)])
        yield from np.linalg.norm(blurs, axis=1)
        yield from np.linalg.norm(blurs[1:] - blurs[:-1], axis=1)


def aligned_riesz(hu, inside):
    omega = np.array(np.meshgrid(*(2 * np.pi * fft.fftfreq(length) for length in hu.shape), indexing="ij"))
    length = np.linalg.norm(omega, axis=0) + 1e-30
    riesz = -1j * omega / length
    octaves = np.log2(length / np.pi)
    bands = [fft.fftn(hu) * np.cos(np.pi / 2 * np.clip(octaves + band + 1, -1, 1)) for band in range(4)]
    first = fft.ifftn(riesz * bands[0], axes=(1, 2, 3)).real
    structure = gaussian_filter(first[:, None] * first, 1, axes=(2, 3, 4))[..., inside].T
    frame = np.linalg.eigh(structure).eigenvectors[..., ::-1]
    triples = list(itertools.combinations_with_replacement(range(3), 3))
    for band in bands:
        responses = {triple: fft.ifftn(riesz[list(triple)].prod(axis=0) * band).real[inside] for triple in triples}
        tensor = np.reshape([responses[tuple(sorted(index))] for index in np.ndindex(3, 3, 3)], (3, 3, 3, -1))
        turned = np.einsum("ijkn,nia,njb,nkc->abcn", tensor, frame, frame, frame, optimize=True)
        yield from (abs(turned[triple]) * len(set(itertools.permutations(triple))) ** 0.5 for triple in triples)


def per_region(hu, regions):
    vectors, inside = {}, regions > 0
    for name, family in (("fhog", fourier_hog), ("riesz", aligned_riesz)):
        channels = np.array(list(family(hu.astype(float), inside)))
        members = [channels[:, regions[inside] == region] for region in range(1, regions.max() + 1)]
        vectors[f"{name}_mean"] = np.array([values.mean(axis=1) for values in members])
        vectors[f"{name}_std"] = np.array([values.std(axis=1) for values in members])
    return vectors
