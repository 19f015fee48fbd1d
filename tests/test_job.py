from pathlib import Path

import pandas as pd
import pytest

from tbdask.api import Settings
from tbdask.errors import UsageError
from tbdask.job import Job

JOBS = Path(__file__).parents[1] / "jobs"


def test_flags_override_the_file_and_its_paths_are_relative_to_it(tmp_path):
    file = tmp_path / "job.toml"
    file.write_text(
        '\ufefflabels = "l.csv"\r\nseed = 3\r\nworkers = 4\r\nmodels = "SVM"\r\n[graph]\r\nchunk_mm = 64\r\n'
    )
    job = Job.load(file, workers=1, seed=None, targets=" a, b,")
    assert (job.labels, job.seed, job.workers, job.targets) == (tmp_path / "l.csv", 3, 1, ("a", "b"))
    assert (job.models, job.graph.chunk_mm) == (("svm",), 64)


def test_a_keyword_overrides_only_the_settings_that_it_names_in_a_section(tmp_path):
    (tmp_path / "job.toml").write_text('[deep]\nweights = "w.pth"\ncells = 7\n[graph_cnn]\nchannels = "9, 2"')
    job = Job.load(tmp_path / "job.toml", deep={"cells": 3})
    assert (job.deep.weights, job.deep.cells, job.graph_cnn.channels) == (tmp_path / "w.pth", 3, (2, 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wokers = 2", "'wokers' is unknown.*workers"),
        ("[graph]\nchunk = 2", "'graph.chunk' is unknown.*chunk_mm"),
        ("[graph]\nsupervoxel_mm = 1", "'graph.supervoxel_mm' cannot be 1.*10"),
        ('features = ["graph", "radiomics"]', "'features' cannot be 'radiomics'.*'graph'"),
        ("seed = = 1", "not valid TOML.*line 1"),
        ('labels = "a"\nmodel = "b"\nsite = "c"', "trains nothing"),
        ("seed =\xa01", "line 1.*no-break spaces"),
        ('targets = ["a"]', "--labels"),
        ('clinical = ["a"]', "--labels"),
        ('labels = "a"\nlabel_sides = "mirrored"', "'as-given' or 'swapped'"),
        ('labels = "a"\nmodels = "svm"\nfeatures = "findings"', "svm learns from graph.*--features graph,findings"),
        ('models = "forest"', "'svm', 'graph-cnn' or 'voting'"),
        ('labels = "a"\nmodels = "voting"\n[voting]\nfuse = "lbp, deep"', "voting learns from deep.*--features deep,"),
        ("[voting]\nweights = [0, 0, 0]", "'voting.weights' cannot be.*above 0"),
        ("[graph_cnn]\nchannels = [0, 2]", "'graph_cnn.channels' cannot be.*from 1 to 10"),
        ("[deep]\nmodel = 'vgg19'", "'deep.model' is unknown.*backbone"),
        ('lungmask_weights = "a.pth"', "Give --segmenter lungmask too"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=message):
        Job.load(tmp_path / "job.toml")


def test_the_default_job_file_states_the_defaults():
    assert Job.load(JOBS / "default.toml").model_dump() == Job().model_dump()


@pytest.mark.parametrize("file", sorted(JOBS.glob("*.toml")), ids=lambda file: file.name)
def test_job_files_load(file):
    assert Job.load(file, labels="labels.csv").features[0] == ("slices" if "2020" in file.name else "graph")


def test_python_and_the_manual_offer_every_setting():
    assert Settings.__annotations__.keys() == Job.model_fields.keys()
    manual = (JOBS.parent / "docs" / "settings.md").read_text(encoding="utf-8")
    names = pd.json_normalize(Job().model_dump()).columns
    assert [name for name in names if f"`{name}`" not in manual] == []
