"""Which of a scan's stored results are current, and putting just those in the tables."""

from collections.abc import Collection

from tbdask.inputs.images import Source
from tbdask.pipeline.stages import Keys, recipes, stage_keys
from tbdask.pipeline.work import Work
from tbdask.store.claim import Claim
from tbdask.store.records import Fingerprint, Inputs
from tbdask.store.stages import Finished, stages_of


def publish_if_current(work: Work) -> bool:
    """Mark the scan done if it is, as far as can be told without opening it. Otherwise withdraw its results."""
    inputs = _unchanged_inputs(work)
    keys = stage_keys(recipes(work), inputs) if inputs else {}
    features = work.store.finished(keys).features()
    current = features.issuperset(work.job.computed)
    _publish(work, keys, features if current else ())
    return current


def survey(work: Work, recipes: Keys, claim: Claim) -> tuple[Keys, Finished]:
    """Each stage's key for the inputs as they are now, and the stages that are finished under those keys."""
    if not (inputs := _unchanged_inputs(work)):
        inputs = Inputs(files=[Fingerprint.of(path) for path in _paths(work)])
        claim.confirm()
        work.store.write(inputs)
    keys = stage_keys(recipes, inputs)
    return keys, work.store.finished(keys)


def publish_finished(work: Work, keys: Keys) -> set[str]:
    """Returns the features. Those that were not asked for count too, so they stay in the tables while current."""
    _publish(work, keys, features := work.store.finished(keys).features())
    return features


def _publish(work: Work, keys: Keys, features: Collection[str]) -> None:
    if features:
        work.store.publish({stage: keys[stage] for stage in stages_of(features)})
    else:
        work.store.withdraw()


def _paths(work: Work) -> list[Source]:
    return [work.files.path, work.files.mask] if work.files.mask else [work.files.path]


def _unchanged_inputs(work: Work) -> Inputs | None:
    inputs, paths = work.store.read(Inputs), _paths(work)
    if inputs and len(inputs.files) == len(paths) and all(map(Fingerprint.holds_for, inputs.files, paths, strict=True)):
        return inputs
    return None
