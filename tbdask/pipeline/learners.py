"""Each model and baseline as a job sets it up."""

from dataclasses import replace
from functools import partial

from tbdask.inputs.labels.sides import topics
from tbdask.job import Job
from tbdask.models.default import DefaultModel, Topic, profiles_by_scan
from tbdask.models.graph_cnn import GraphCNN
from tbdask.models.head import DeepHead
from tbdask.models.hybrid import HybridVoting, within_budget
from tbdask.models.learner import Learner
from tbdask.models.samples import descriptors_by_scan, nodes_by_scan, slices_by_scan
from tbdask.models.splits import Classes
from tbdask.models.svm import TunedSVM
from tbdask.models.voting import SliceVoting
from tbdask.pipeline.backbone import Backbone

_DEFAULT_TABLES = {
    "findings": ("measurements",),
    "graph": ("descriptors", "nodes"),
    "slices": ("slices", "projections"),
    "deep": ("deep",),
}


def learner_of(model: str, job: Job, labels: Classes, backbone: Backbone) -> Learner:
    if model == "svm":
        return Learner(("descriptors",), descriptors_by_scan, TunedSVM(random_state=job.seed), TunedSVM.from_arrays)
    if model == "graph-cnn":
        network = GraphCNN(job.graph_cnn.channels, job.graph_cnn.epochs, job.seed)
        return Learner(("embeddings",), nodes_by_scan, network, GraphCNN.from_arrays)
    if model == "voting":
        voting = SliceVoting(job.voting.vote, job.voting.weights, job.voting.threshold, job.seed)
        head = DeepHead(job.deep.epochs, backbone.trunk if job.deep.fine_tune else None, job.seed)
        hybrid, thin = HybridVoting(job.fused, voting, head), partial(within_budget, job.voting.sample_mb)
        tables = job.learns_from(model)
        return Learner(tables, slices_by_scan, hybrid, hybrid.restored, joint=True, calibrated=False, thin=thin)
    tables = tuple(table for feature in job.learns_from(model) for table in _DEFAULT_TABLES[feature])
    learner = default_learner((*tables, "clinical"), labels, job.seed)
    return replace(learner, tables=(*learner.tables, "acquisition"))  # only to flag a scan from another scanner


def default_learner(tables: tuple[str, ...], labels: Classes, seed: int) -> Learner:
    """The default model on these tables alone. On "clinical" or "acquisition", it is a baseline."""
    model = DefaultModel([Topic(*topic) for topic in topics(labels)], tables, seed)
    return Learner(tables, profiles_by_scan, model, DefaultModel.from_arrays, joint=True)
