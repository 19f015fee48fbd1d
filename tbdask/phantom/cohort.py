"""A labelled cohort of simulated chests."""

import numpy as np

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.phantom.chest import Chest, simulate_chest
from tbdask.phantom.lesions import Lesion


def cohort_case(index: int, seed: int = 0, scale: float = 0.5) -> tuple[Chest, dict[str, int]]:
    """One chest and its labels. Every four consecutive cases hold each pair of labels once.

    `Infiltrate` is consolidation in one lung and clusters of nodules in both. `Cavity` is two cavities in each lung.
    """
    rng = np.random.default_rng([seed, index])
    labels = {"Infiltrate": index % 2, "Cavity": index // 2 % 2}
    lesions = []
    if labels["Cavity"]:
        lesions += [Lesion("cavity", RIGHT), Lesion("cavity", LEFT)] * 2
    if labels["Infiltrate"]:
        lesions += [Lesion("consolidation", int(rng.choice([RIGHT, LEFT])))]
        lesions += [Lesion("nodules", RIGHT), Lesion("nodules", LEFT)] * 2
    return simulate_chest(int(rng.integers(2**32)), scale=scale, lesions=lesions), labels
