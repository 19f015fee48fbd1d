import subprocess
import sys

import numpy as np
import pytest

from tbdask.models.graph_cnn import validation_scans
from tbdask.models.histograms import histograms, learn_borders, telling_channels


def test_histograms_are_numpys_with_open_outer_bins():
    rng = np.random.default_rng(0)
    borders, nodes = learn_borders([rng.normal(size=(300, 20))]), 3 * rng.normal(size=(500, 20))
    bins = np.pad(borders, ((0, 0), (1, 1)), constant_values=(-99, 99))
    expected = [np.histogram2d(*nodes.T[c : c + 2], bins=bins[c : c + 2])[0] / 500 for c in range(0, 20, 2)]
    assert histograms([nodes], borders)[0] == pytest.approx(np.array(expected))


def test_heavy_tails_and_outliers_leave_every_bin_in_use():
    nodes = np.random.default_rng(0).lognormal(0, 4, (2800, 20))
    nodes[0] = 1e30
    assert histograms([nodes], learn_borders([nodes]))[0].sum(axis=2) == pytest.approx(1 / 28, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_channels_that_differ_are_selected(seed):
    scans, classes = np.random.default_rng(seed).normal(size=(30, 80, 20)), np.arange(30) % 3
    scans[classes == 1, :, 2] += 1
    scans[classes == 2, :, 13] *= 3
    scans[..., 18:] = 0
    assert telling_channels(histograms(scans, learn_borders(scans)), classes).tolist() == [1, 6]


def test_all_channels_are_kept_when_none_differs():
    assert len(telling_channels(np.ones((4, 10, 28, 28), np.float32), np.arange(4) % 2)) == 10


@pytest.mark.parametrize(("rare", "held"), [(1, 0), (2, 1), (5, 1), (20, 4)])
def test_a_fifth_is_held_out_however_rare_a_class(rare, held):
    classes = np.repeat([0, 1], [50, rare])
    held_out = validation_scans(classes, np.arange(len(classes)), seed=0)
    assert np.bincount(classes[held_out], minlength=2).tolist() == [10, held]


@pytest.mark.parametrize("seed", range(5))
def test_a_patient_is_on_one_side_of_the_split(seed):
    rng = np.random.default_rng(seed)
    classes, patients = rng.integers(3, size=90), rng.integers(40, size=90)
    held_out = validation_scans(classes, patients, seed)
    assert 0.1 < held_out.mean() < 0.3
    assert not set(patients[held_out]) & set(patients[~held_out])


def test_importing_the_classifier_needs_no_torch():
    code = "import sys, tbdask.models.graph_cnn; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
