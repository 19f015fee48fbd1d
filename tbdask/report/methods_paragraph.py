"""The methods of a run, as a paragraph for a paper. It names only what the scored models used."""

from collections.abc import Iterator, Sequence

from tbdask.job import Job
from tbdask.models.scores import ACQUISITION_BASELINE, BASELINES, CLINICAL_BASELINE, RESAMPLES, Evaluation
from tbdask.report.amounts import counted, listed, sentence
from tbdask.report.content import Study

_MASKS = {
    "given": "supplied with the scans",
    "segmented": "made by tbdask's rule-based segmenter",
    "lungmask": "made by the lungmask network",
}
_VIEWS = {
    "each-lung": "each lung in each axial slice",
    "lungs": "the lungs in each axial slice",
    "whole": "each whole axial slice",
}
_FAMILIES = {
    "lbp": "uniform local binary patterns (radii of 1, 2 and 3 pixels)",
    "haralick": "Haralick's 13 co-occurrence features",
    "histogram": "a 32-bin intensity histogram",
}
_TEXTURES = {"graph": "lung-graph", "slices": "slice", "deep": "deep"}
_EMBEDDINGS = {"centrality": "five centralities", "node2vec": "node2vec embeddings (five principal components)"}


def methods_paragraph(study: Study, evaluation: Evaluation) -> str:
    models = [row.model for row in evaluation.models]
    learnt = [model for model in models if model not in BASELINES]
    parts = (
        _cohort(study),
        _features(study, learnt),
        *(_model(model, study, evaluation) for model in learnt),
        _baselines(models, study),
        _validation(study, evaluation),
        _statistics(evaluation, study.job.seed),
    )
    return " ".join(sentence(words) for part in parts for words in part)


def _cohort(study: Study) -> Iterator[str]:
    scans = counted(study.scans, "chest CT scan", "chest CT scans")
    yield f"we analysed {scans} of {counted(study.patients, 'patient', 'patients')} with tbdask {study.version}"
    sources = {source.partition(" ")[0] for source in study.mask_sources}
    if masks := [words for source, words in _MASKS.items() if source in sources]:
        yield f"lung masks were {listed(masks, 'or')}"


def _features(study: Study, models: Sequence[str]) -> Iterator[str]:
    job = study.job
    features = {feature for model in models for feature in job.learns_from(model)}
    if "findings" in features:
        completed = "given" in study.mask_sources and not job.trust_masks
        yield (
            "fixed rules measured consolidation, ground glass, nodules, cavities, calcification, effusion and lung "
            f"volume on each side{', after adding any diseased lung that a supplied mask left out' * completed}"
        )
    if job.common_slice_mm and features != {"findings"}:
        yield f"for texture, scans with thinner slices were first blurred to a thickness of {job.common_slice_mm:g} mm"
    if "graph" in features:
        yield from _graph(job, described=any("graph" in job.learns_from(each) for each in {*models} - {"graph-cnn"}))
    if "slices" in features:
        takes_all = "default" in models and "slices" in job.learns_from("default")
        families = [words for family, words in _FAMILIES.items() if takes_all or family in job.fused]
        yield f"from {_VIEWS[job.slices.view]} we computed {listed(families)}"
        if takes_all:
            yield "each lung was also described by its mean, maximum and standard-deviation projections along each axis"
    if "deep" in features:
        network = job.deep.backbone + (", with supplied weights" if job.deep.weights else "")
        yield f"deep features of {_VIEWS[job.slices.view]} came from a pretrained network ({network})"


def _graph(job: Job, described: bool) -> Iterator[str]:
    yield (
        f"scans were resampled to 1 mm, and the lungs divided into supervoxels (SLIC, {job.graph.supervoxel_mm} mm "
        "apart), each described by the mean and standard deviation of 3D Riesz-wavelet and Fourier HOG features"
    )
    yield "neighbouring supervoxels were joined in four graphs, weighted by the correlation distances of these vectors"
    if described:
        yield "the graphs' mean weights and the percentiles of five centralities formed a descriptor of 204 values"


def _model(model: str, study: Study, evaluation: Evaluation) -> Iterator[str]:
    if model == "default":
        yield from _default(study, evaluation)
    elif model == "svm":
        yield (
            "a support vector machine per label (RBF kernel) took the standardised descriptor values whose correlation "
            "with the label was above the mean; C and γ were chosen by grid search with inner cross-validation, and "
            "its scores were calibrated by Platt scaling"
        )
    elif model == "graph-cnn":
        yield from _graph_cnn(study.job)
    elif model == "voting":
        yield from _voting(study.job)


def _default(study: Study, evaluation: Evaluation) -> Iterator[str]:
    features = study.job.learns_from("default")
    inputs = ["the measurements"] if "findings" in features else []
    if study.clinical:
        inputs.append(f"the clinical variables ({listed(study.clinical)})")
    if textures := [words for feature, words in _TEXTURES.items() if feature in features]:
        inputs.append(f"held-out ridge-regression scores of the {listed(textures)} features")
    yield f"the default model stacked regularised logistic regressions on {listed(inputs)}"
    if len({row.label for row in evaluation.metrics}) > 1:
        yield "for each label, it could also draw on its held-out predictions of the others"
    if study.has_sided_labels:
        yield "labels about one side were learnt with a sample per lung, and shared a model with those of the other"


def _graph_cnn(job: Job) -> Iterator[str]:
    settings = job.graph_cnn
    if isinstance(settings.channels, tuple):
        numbers = f"{'number' if len(settings.channels) == 1 else 'numbers'} {listed([*map(str, settings.channels)])}"
        chosen = f", of which it used {numbers}"
    else:
        chosen = ", from which it selected on the training data" if settings.channels == "auto" else ""
    yield (
        f"a convolutional network per label (the graph CNN) took ten 2D histograms of the nodes' "
        f"{_EMBEDDINGS[settings.embedding]}{chosen}; it was trained for at most {_epochs(settings.epochs)}, with early "
        "stopping on about a fifth of the training patients"
    )


def _voting(job: Job) -> Iterator[str]:
    settings = job.voting
    names = {"lbp": "local binary patterns", "haralick": "Haralick features", "histogram": "histogram"}
    fused = listed([names.get(family, "deep features") for family in job.fused])
    weights = "" if len(set(settings.weights)) == 1 else f" (weights {listed([f'{w:g}' for w in settings.weights])})"
    threshold = "" if settings.threshold == 0.5 else f", at a threshold of {settings.threshold:g} for two classes"
    yield (
        "in the voting model, a decision tree, logistic regression and Gaussian naive Bayes, each tuned by grid "
        f"search, classified each slice from its {fused} by {settings.vote} vote{weights}{threshold}; a scan's score "
        "was the share of its slices given to a class, which is not a probability"
    )
    if "deep" in job.fused:
        trunk = "fine-tuned with it" if job.deep.fine_tune else "frozen"
        yield (
            f"its deep features were the 512 activations of a new head, trained for {_epochs(job.deep.epochs)} on "
            f"slices that took their scans' labels, with the pretrained layers {trunk}"
        )


def _epochs(count: int) -> str:
    return counted(count, "epoch", "epochs")


def _baselines(models: Sequence[str], study: Study) -> Iterator[str]:
    columns = f" ({listed(study.clinical)})" if study.clinical and "default" not in models else ""
    inputs = {
        CLINICAL_BASELINE: f"only the clinical variables{columns}",
        ACQUISITION_BASELINE: "only the acquisition (slice thickness, kernel and vendor, where recorded)",
    }
    if used := [words for model, words in inputs.items() if model in models]:
        yield f"one baseline model used {', and another '.join(used)}"


def _validation(study: Study, evaluation: Evaluation) -> Iterator[str]:
    if study.scheme == "external":
        yield "the model had been trained in an earlier run, and was applied to these scans without refitting"
        if study.left_out:
            further = counted(study.left_out, "further scan", "further scans")
            yield f"we left out {further} of patients that it had been trained on"
        return
    if study.scheme == "site":
        scheme = f"leave-one-site-out cross-validation over {len(study.sites)} sites ({listed(study.sites)})"
    else:
        scheme = f"stratified {max(row.folds or 0 for row in evaluation.metrics)}-fold cross-validation"
    yield f"performance was estimated by {scheme}, with each patient's scans kept in one fold"
    yield "all fitting and tuning was repeated without the held-out fold, and the held-out predictions were pooled"


def _statistics(evaluation: Evaluation, seed: int) -> Iterator[str]:
    binary = {row.positives is not None for row in evaluation.metrics}
    yield "we report the area under the ROC curve (AUC), accuracy, Cohen's kappa and the Brier score"
    if True in binary:
        yield (
            "for labels of two classes we also report sensitivity, specificity, and the calibration slope and "
            "intercept; scans were classified at a threshold that was fixed on the training data"
        )
    if False in binary:
        yield (
            "with more than two classes, the AUC is the mean of each class against the rest, and scans were given the "
            "class with the highest score"
        )
    yield f"we took 95% percentile intervals from {RESAMPLES:,} bootstrap resamples of patients (seed {seed})"
    if evaluation.differences:
        yield "differences in AUC were paired on the same resamples, with no correction for multiple comparisons"
