"""What drives a label, and why a scan got its prediction, in a radiologist's words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tbdask.arrays import Indices, Reals
from tbdask.models.default.committee import PREDICTIONS, Committee, Verdict
from tbdask.models.default.findings import finding_words, kind_of
from tbdask.models.default.profiles import FINDINGS, LUNGS, TEXTURES, Profile
from tbdask.models.default.variables import Source

Weighed = list[tuple[str, float]]

_MOST_DRIVERS, _MOST_REASONS = 5, 3
_LEAST_SHARE = 0.1
_LEAST_LOG_ODDS = 0.25
_HEAD_START = 2.0  # of a whole lung's measure over a zone's, when one of them must speak for both


class Account(NamedTuple):
    """A task's inputs in groups that a reader takes for one thing, such as all measures of cavities.

    `groups` has each input's, `speakers` the input that names each, and `influences` how far each moves the log-odds.
    """

    groups: Indices
    speakers: Indices
    influences: Reals

    @classmethod
    def of(cls, verdict: Verdict, sources: Sequence[Source]) -> Self:
        kinds = [own._replace(column=kind_of(own.column)) if own.table == FINDINGS else own for own in sources]
        groups, distinct = _numbered(kinds), _numbered(sources)
        claims = _influences(verdict, distinct)[distinct]
        claims *= [_HEAD_START if source == kind else 1 for source, kind in zip(sources, kinds, strict=True)]
        order = np.argsort(-claims, kind="stable")
        return cls(groups, order[np.unique(groups[order], return_index=True)[1]], _influences(verdict, groups))


def drivers(committee: Committee, task: int, account: Account) -> Weighed:
    sources, (_, speakers, influences) = committee.sources(task), account
    return [
        (_title(committee, sources[speakers[n]]), float(influences[n] / influences.sum()))
        for n in _main(influences, _MOST_DRIVERS)
    ]


def reasons(
    committee: Committee,
    task: int,
    account: Account,
    verdicts: Sequence[Verdict],
    profiles: Sequence[Profile],
    sample: int,
) -> list[Weighed]:
    """For each scan. They are for the positive of two classes, or else for the likeliest against its rivals."""
    sources, samples = committee.sources(task), verdicts[task].samples
    lungs = [sample] if samples > 1 else list(range(len(LUNGS)))
    predictions = [verdict.by_scan for verdict in verdicts]
    parts = _summed(verdicts[task].contributions(_directions(verdicts[task].probabilities)), account.groups)

    def phrase(source: Source, scan: int) -> str:
        if source.table != PREDICTIONS:
            return committee.layout.phrase(profiles[scan], source, lungs)
        other = int(source.column)
        return f"predicted {committee.members[other].name}{_chances(predictions[other][scan], lungs)}"

    found = []
    for scan, own in enumerate(parts[sample::samples]):
        merged: dict[str, float] = defaultdict(float)  # a lung that was not found is one reason, in many measures
        for n in _main(np.abs(own), _MOST_REASONS):
            merged[phrase(sources[account.speakers[n]], scan)] += float(own[n])
        found.append([(words, part) for words, part in merged.items() if abs(part) >= _LEAST_LOG_ODDS])
    return found


def _directions(probabilities: Reals) -> Reals:
    count = probabilities.shape[1]
    chosen = np.eye(count)[np.ones(len(probabilities), np.intp) if count == 2 else probabilities.argmax(axis=1)]
    rivals = (1 - chosen) * probabilities.clip(np.finfo(float).tiny)
    return np.asarray(chosen - rivals / rivals.sum(axis=1, keepdims=True))


def _chances(probabilities: Reals, lungs: list[int]) -> str:
    """From one scan's [sample, class]. The model knows no names for several classes."""
    if probabilities.shape[1] > 2:
        return ""
    if len(probabilities) == 1:
        return f" {probabilities[0, 1]:.0%}"
    return " " + ", ".join(f"{probabilities[lung, 1]:.0%} {LUNGS[lung]}" for lung in lungs)


def _title(committee: Committee, source: Source) -> str:
    if source.table == PREDICTIONS:
        return f"Predicted {committee.members[int(source.column)].name}"
    if source.table == FINDINGS:
        words = finding_words(source.column) + ", other lung" * source.other_lung
    elif not (words := TEXTURES.get(source.table, "")):
        return source.column
    return words[0].upper() + words[1:]


def _influences(verdict: Verdict, groups: Indices) -> Reals:
    """The deviation over the samples of each group's part of the log-odds, averaged over the classes."""
    count = len(verdict.line.offsets)
    against_rest = (count * np.eye(count) - 1) / (count - 1)
    variances = [_summed(verdict.contributions(direction[None]), groups).var(axis=0) for direction in against_rest]
    return np.asarray(np.sqrt(np.mean(variances, axis=0)))


def _numbered(sources: Sequence[Source]) -> Indices:
    numbers = {source: n for n, source in enumerate(dict.fromkeys(sources))}
    return np.array([numbers[source] for source in sources], np.intp)


def _summed(contributions: Reals, groups: Indices) -> Reals:
    sums = np.zeros((groups.max(initial=-1) + 1, len(contributions)))
    np.add.at(sums, groups, contributions.T)
    return sums.T


def _main(sizes: Reals, most: int) -> list[int]:
    least = max(_LEAST_LOG_ODDS, _LEAST_SHARE * sizes.sum())
    return [n for n in np.argsort(-sizes, kind="stable")[:most].tolist() if sizes[n] >= least]
