import pandas as pd

from tbdask.models.patients import join_copies


def test_patients_are_joined_through_chains_of_shared_images():
    patients = pd.Series({"a": "p3", "b": "p2", "c": "p2", "d": "p1", "e": "p0"})
    images = pd.Series({"e": "z", "d": "y", "c": "y", "b": "x", "a": "x"})
    assert join_copies(patients, images).to_dict() == {"a": "p1", "b": "p1", "c": "p1", "d": "p1", "e": "p0"}
