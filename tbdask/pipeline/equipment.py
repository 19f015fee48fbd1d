"""What a job needs besides its cohort: a saved model, optional packages and weights."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from tbdask.errors import UsageError
from tbdask.job import Job
from tbdask.pipeline.backbone import Backbone
from tbdask.pipeline.extras import require_extra
from tbdask.pipeline.lungmask import Lungmask
from tbdask.store.model import SavedModel, load_model
from tbdask.store.stages import measuring_stages, method_versions

BACKBONE_SETTING = "backbone_sha256"


class Equipment(NamedTuple):
    job: Job
    """With the settings that a model or an earlier run brings."""
    saved: SavedModel | None
    lungmask: Lungmask | None
    backbone: Backbone


def equip(job: Job, earlier: Mapping[str, object], say: Callable[[str], None]) -> Equipment:
    """`earlier` has the last run's settings. Raises UsageError for anything that is lacking or does not fit."""
    saved = load_model(job.model) if job.model else None
    job = (_under_model(job, saved) if saved else job).keeping_idle_settings(earlier)
    lungmask = Lungmask.checked(job.lungmask_weights) if job.segmenter == "lungmask" else None
    if job.needs_graph_network:
        require_extra("The model graph-cnn", "torch")
    deep = job.deep
    if "deep" not in job.features:  # The last run's weights are taken to stand, and so its results.
        idle = Backbone(deep.backbone, deep.weights, str(earlier.get(BACKBONE_SETTING, "")), deep.pixels, deep.cells)
        return Equipment(job, saved, lungmask, idle)
    say(f"Loading {deep.backbone}{'' if deep.weights else ', which is downloaded on first use'}.")
    backbone = Backbone.checked(deep.backbone, deep.weights, deep.pixels, deep.cells)
    if saved and saved.provenance.backbone_sha256 not in ("", backbone.sha256):
        raise UsageError(
            f"The model in {job.model} was trained on other weights for {deep.backbone} than those in "
            f"{deep.weights or 'the Hugging Face hub'}. Give that file as weights in the job file's [deep]."
        )
    return Equipment(job, saved, lungmask, backbone)


def _under_model(job: Job, saved: SavedModel) -> Job:
    trained = saved.provenance
    adopted = job.under(brought := {**trained.settings, "models": [saved.name]})
    if "features" not in job.model_fields_set:
        adopted = adopted.under({"features": [*job.features, *adopted.lacking_features(saved.name)]})
    adopted.require_features(saved.name)
    if trained.method_versions != (computed := method_versions(measuring_stages(adopted.learns_from(saved.name)))):
        raise UsageError(
            f"The model in {job.model} was trained on features of the method versions "
            f"{trained.method_versions}, and this tbdask computes {computed}. Train it again."
        )
    asked, own = _flat(job.model_dump(mode="json", exclude_unset=True)), _flat(brought)
    if saved.name in job.models:  # It was the first of those that a job file lists.
        asked.pop("models", None)
    for name in sorted(own.keys() & asked.keys()):
        if asked[name] != own[name]:
            raise UsageError(
                f"{name} is {asked[name]}, but the model in {job.model} was trained with {own[name]}. "
                "Leave the setting out: a model brings its own."
            )
    return adopted


def _flat(settings: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in settings.items():
        flat |= _flat(value, f"{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat
