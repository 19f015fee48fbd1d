"""Which scans a split must keep together."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def join_copies(patients: pd.Series, images: pd.Series) -> pd.Series:
    """Patients who share an image are one, under the first of their names. Both series are indexed by scan."""
    people, pictures = patients.factorize()[0], images.loc[patients.index].factorize()[0] + len(patients)
    links = coo_array((np.ones(len(patients)), (people, pictures)), shape=(2 * len(patients),) * 2)
    return patients.groupby(connected_components(links, directed=False)[1][people]).transform("min")
