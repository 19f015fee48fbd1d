"""The methods of a run, as a paragraph for a paper. It names only what the scored models used."""

from collections.abc import Collection, Iterator, Sequence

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
_EMBEDDINGS = {"centrality": "five centralities", "node2vec": "node2vec embeddings (five principal components)"}


def methods_paragraph(study: Study, evaluation: Evaluation) -> str:
    models = [row.model for row in evaluation.models]
    learnt = [model for model in models if model not in BASELINES]
    features = {feature for model in learnt for feature in study.job.learns_from(model)}
    parts = (
        _cohort(study),
        _features(study, learnt, features),
        *(_model(model, study) for model in learnt),
        _baselines(models, study),
        _validation(study, evaluation),
        _statistics(evaluation, study.job.seed),
    )
    return " ".join(sentence(words) for part in parts for words in part)


def _cohort(study: Study) -> Iterator[str]:
    scans, patients = (
        counted(study.scans, "chest CT scan", "chest CT scans"),
        counted(study.patients, "patient", "patients"),
    )
    yield f"we analysed {scans} of {patients} with tbdask {study.version}"
    sources = {source.partition(" ")[0] for source in study.mask_sources}
    if masks := [words for source, words in _MASKS.items() if source in sources]:
        yield f"lung masks were {listed(masks, 'or')}"


def _features(study: Study, models: Sequence[str], features: Collection[str]) -> Iterator[str]:
    job = study.job
    if "findings" in features:
        yield (
            "fixed rules measured consolidation, ground glass, nodules, cavities, calcification, effusion and lung "
            "volume on each side"
            + (", after adding diseased lung that a supplied mask left out" if _completes_masks(study) else "")
        )
    if job.common_slice_mm and any(feature != "findings" for feature in features):
        yield f"for texture, scans with thinner slices were first blurred to a thickness of {job.common_slice_mm:g} mm"
    if "graph" in features:
        yield (
            f"scans were resampled to 1 mm, and the lungs were divided into supervoxels (SLIC, {job.graph.supervoxel_mm} "
            "mm apart), each described by the mean and standard deviation of 3D Riesz-wavelet and Fourier HOG features"
        )
        yield "neighbouring supervoxels were joined in four graphs, weighted by the correlation distance of these vectors"
        if {"svm", "default"} & set(models):
            yield "the graphs' mean weights and the percentiles of five centralities formed a descriptor of 204 values"
    if "slices" in features:
        families = [words for family, words in _FAMILIES.items() if "default" in models or family in job.fused]
        yield f"from {_VIEWS[job.slices.view]} we computed {listed(families)}"
    if "deep" in features:
        weights = ", with supplied weights" if job.deep.weights else ""
        yield f"deep features of {_VIEWS[job.slices.view]} came from a pretrained network ({job.deep.backbone}{weights})"


def _completes_masks(study: Study) -> bool:
    return "given" in study.mask_sources and not study.job.trust_masks


def _model(model: str, study: Study) -> Iterator[str]:
    if model == "default":
        yield from _default(study)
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


def _default(study: Study) -> Iterator[str]:
    clinical = f", and of the clinical variables ({listed(study.clinical)})" if study.clinical else ""
    yield f"the default model stacked regularised linear models of each family of features{clinical}"
    yield "any two labels that differed only in their side were learnt together, with a sample per lung"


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
    threshold = (
        "" if settings.threshold == 0.5 else f", with a slice threshold of {settings.threshold:g} for two classes"
    )
    yield (
        f"in the voting model, a decision tree, logistic regression and Gaussian naive Bayes, each tuned by grid search, "
        f"classified each slice from its {fused} by {settings.vote} vote{weights}{threshold}; a scan's score was the "
        "share of its slices given to a class, which is not a probability"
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
        trained = "the model was" if len(evaluation.models) == 1 else "the models were"
        yield f"{trained} trained in an earlier run, and applied to these scans without refitting"
        if study.left_out:
            yield f"we left out {counted(study.left_out, 'further scan that was', 'further scans that were')} used in training"
        return
    if study.scheme == "site":
        scheme = f"leave-one-site-out cross-validation over {counted(len(study.sites), 'site', 'sites')} ({listed(study.sites)})"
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
    yield f"95% confidence intervals are percentiles of {RESAMPLES:,} bootstrap resamples of patients (seed {seed}), without refitting"
    if evaluation.differences:
        yield "differences in AUC between models were paired on the same resamples, with no correction for multiple comparisons"
