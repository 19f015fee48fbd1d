"""What drives a label, and why a scan got its prediction, in a radiologist's words."""

from collections.abc import Callable, Sequence

import numpy as np

from tbdask.arrays import Reals
from tbdask.models.default.clinical import clinical_phrase
from tbdask.models.default.committee import PREDICTIONS, Committee, Verdict
from tbdask.models.default.findings import finding_phrase, finding_words
from tbdask.models.default.profiles import FINDINGS, LUNGS, TEXTURES, Profile
from tbdask.models.default.variables import Source

Weighed = list[tuple[str, float]]

_MOST_DRIVERS, _MOST_REASONS = 5, 3
_LEAST_SHARE = 0.08
_LEAST_LOG_ODDS = 0.15


def influences(verdict: Verdict, sources: Sequence[Source]) -> Reals:
    """How much each distinct source moves the log-odds of the samples: its deviation, averaged over the classes."""
    count = len(verdict.line.offsets)
    against_rest = (count * np.eye(count) - 1) / (count - 1)
    by_class = [_by_source(verdict.contributions(direction[None]), sources).var(axis=0) for direction in against_rest]
    return np.asarray(np.sqrt(np.mean(by_class, axis=0)))


def drivers(committee: Committee, task: int, influence: Reals) -> Weighed:
    sources = list(dict.fromkeys(committee.sources(task)))
    return [
        (_title(committee, sources[n]), float(influence[n] / influence.sum())) for n in _main(influence, _MOST_DRIVERS)
    ]


def reasons(
    committee: Committee, verdicts: Sequence[Verdict], profiles: Sequence[Profile], task: int, sample: int
) -> list[Weighed]:
    """For each scan. They are for the positive of two classes, or else for the likeliest against its rivals."""
    sources, samples = committee.sources(task), int(committee.members[task].samples)
    probabilities = verdicts[task].probabilities
    count = probabilities.shape[1]
    chosen = np.eye(count)[np.ones(len(probabilities), np.intp) if count == 2 else probabilities.argmax(axis=1)]
    rivals = (1 - chosen) * probabilities.clip(np.finfo(float).tiny)
    parts = _by_source(verdicts[task].contributions(chosen - rivals / rivals.sum(axis=1, keepdims=True)), sources)
    phrase = _phraser(committee, profiles, [sample] if samples > 1 else list(range(len(LUNGS))))
    distinct = list(dict.fromkeys(sources))
    found = []
    for scan, own in enumerate(parts[sample::samples]):
        # Several measures may come to the same words, as for a lung that was not found.
        merged: dict[str, float] = {}
        for n in _main(np.abs(own), _MOST_REASONS):
            words = phrase(distinct[n], scan)
            merged[words] = merged.get(words, 0) + float(own[n])
        found.append([(words, part) for words, part in merged.items() if abs(part) >= _LEAST_LOG_ODDS])
    return found


def _phraser(committee: Committee, profiles: Sequence[Profile], lungs: list[int]) -> Callable[[Source, int], str]:
    def phrase(source: Source, scan: int) -> str:
        record = profiles[scan].records.get(source.table, {})
        if source.table == FINDINGS:
            return finding_phrase(source.column, record, [1 - lungs[0]] if source.other_lung else lungs)
        if source.table == PREDICTIONS:
            return f"predicted {committee.members[int(source.column)].name}"
        return TEXTURES.get(source.table) or clinical_phrase(source.column, record)

    return phrase


def _title(committee: Committee, source: Source) -> str:
    if source.table == PREDICTIONS:
        return f"Predicted {committee.members[int(source.column)].name}"
    if source.table == FINDINGS:
        words = finding_words(source.column) + ", other lung" * source.other_lung
    elif not (words := TEXTURES.get(source.table, "")):
        return source.column
    return words[0].upper() + words[1:]


def _by_source(contributions: Reals, sources: Sequence[Source]) -> Reals:
    numbers = {source: n for n, source in enumerate(dict.fromkeys(sources))}
    return contributions @ np.eye(len(numbers))[[numbers[source] for source in sources]]


def _main(sizes: Reals, most: int) -> list[int]:
    least = max(_LEAST_LOG_ODDS, _LEAST_SHARE * sizes.sum())
    return [n for n in np.argsort(-sizes, kind="stable")[:most].tolist() if sizes[n] >= least]
