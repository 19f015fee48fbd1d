"""Each model as a job sets it up."""

from functools import partial

from tbdask.job import Job
from tbdask.models.graph_cnn import GraphCNN
from tbdask.models.head import DeepHead
from tbdask.models.hybrid import HybridVoting, within_budget
from tbdask.models.learner import Learner
from tbdask.models.samples import descriptors_by_scan, nodes_by_scan, slices_by_scan
from tbdask.models.svm import TunedSVM
from tbdask.models.voting import SliceVoting
from tbdask.pipeline.backbone import Backbone


def learner_of(model: str, job: Job, backbone: Backbone) -> Learner:
    if model == "svm":
        return Learner(("descriptors",), descriptors_by_scan, TunedSVM(random_state=job.seed), TunedSVM.from_arrays)
    if model == "graph-cnn":
        network = GraphCNN(job.graph_cnn.channels, job.graph_cnn.epochs, job.seed)
        return Learner(("embeddings",), nodes_by_scan, network, GraphCNN.from_arrays)
    voting = SliceVoting(job.voting.vote, job.voting.weights, job.voting.threshold, job.seed)
    head = DeepHead(job.deep.epochs, backbone.trunk if job.deep.fine_tune else None, job.seed)
    hybrid, thin = HybridVoting(job.fused, voting, head), partial(within_budget, job.voting.sample_mb)
    return Learner(job.learns_from(model), slices_by_scan, hybrid, hybrid.restored, joint=True, thin=thin)
