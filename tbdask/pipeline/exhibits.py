"""What the papers show besides their scores: the comparison of feature sets, and the CNN's mean histograms."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
from distributed import Future

from tbdask.models.comparison import feature_sets, mean_f1
from tbdask.models.folds import assign_shared_folds
from tbdask.models.graph_cnn import GraphCNN
from tbdask.models.head import DeepHead
from tbdask.models.hybrid import Part, comparison_parts, fused
from tbdask.models.learner import Classifier, Samples
from tbdask.models.splits import Lesson
from tbdask.pipeline.training import Trainer
from tbdask.report.channel_plot import draw_class_means
from tbdask.store.records import ChannelPlots


def compare_feature_sets(
    trainer: Trainer, head: DeepHead, samples: Future[Samples], lesson: Lesson, seed: int
) -> pd.DataFrame:
    """A row per set of the families that `samples` hold, and a column of mean F1 per classifier."""
    parts = trainer.submit(partial(_split_off_a_quarter, head, lesson, seed), samples)
    sets = feature_sets(trainer.submit(_families, parts).result())
    scores = trainer.client.gather([trainer.submit(partial(_score_set, families, seed), parts) for families in sets])
    return pd.DataFrame({"features": "+".join(families), **row} for families, row in zip(sets, scores, strict=True))


def plot_channels(classifiers: Sequence[Classifier]) -> ChannelPlots:
    return {
        label: (network.channels_, draw_class_means(names, network.class_means()))
        for classes, _, network in classifiers
        if isinstance(network, GraphCNN)
        for label, names in classes.items()
    }


def _split_off_a_quarter(head: DeepHead, lesson: Lesson, seed: int, samples: Samples) -> tuple[Part, Part]:
    tested = assign_shared_folds(lesson.classes, lesson.patients, 4, seed) == 0
    train, test = ([samples[scan] for scan in pd.Index(lesson.scans)[rows]] for rows in (~tested, tested))
    return comparison_parts(head, train, lesson.classes[~tested], test, lesson.classes[tested])


def _families(parts: tuple[Part, Part]) -> list[str]:
    return list(parts[0].slices)


def _score_set(families: Sequence[str], seed: int, parts: tuple[Part, Part]) -> dict[str, float]:
    train, test = parts
    return mean_f1(fused(train.slices, families), train.classes, fused(test.slices, families), test.classes, seed)
