"""Each node as five numbers per weighting of the graph, for the graph CNN."""

import numpy as np

from tbdask.arrays import Floats, Indices
from tbdask.graphs.embeddings import Embedding, embed
from tbdask.pipeline.tasks import StageTasks, TaskGraph
from tbdask.pipeline.work import Work
from tbdask.store.scan import ScanStore
from tbdask.store.stages import EmbeddingsRecord, Finished, Made
from tbdask.store.tables import embedding_files, read_rows
from tbdask.texture.regional import VECTORS


def settings(work: Work) -> object:
    return work.job.graph_cnn.embedding


def submit(task: StageTasks, work: Work, finished: Finished) -> TaskGraph:
    embedded = [task(_embed, work.store, vector, work.job.graph_cnn.embedding) for vector in VECTORS]
    return task.storing(_join_embeddings, work.store.id, embedded)


def _embed(store: ScanStore, vector: str, method: Embedding) -> tuple[Indices, Floats]:
    table = read_rows("edges", [store.stored_rows("edges")], ["source", "target", f"{vector}_weight"])
    *ends, weights = (column.to_numpy() for column in table.columns)
    edges = np.column_stack(ends).astype(np.intp)
    return np.unique(edges), embed(edges - 1, weights.copy(), method)


def _join_embeddings(scan: str, embedded: list[tuple[Indices, Floats]]) -> Made:
    nodes, values = zip(*embedded, strict=True)
    return Made(EmbeddingsRecord(), embedding_files(scan, nodes[0], dict(zip(VECTORS, values, strict=True))))
