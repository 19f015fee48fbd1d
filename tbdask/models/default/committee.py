"""All tasks' models together: how they are fitted in two stages, and what they make of new scans."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from tbdask.arrays import Indices, Reals
from tbdask.models.default.inputs import Encoder, Inputs, Layout, fit_encoder
from tbdask.models.default.profiles import Profile
from tbdask.models.default.scaling import Scaler
from tbdask.models.default.stack import Line, Stacker, own_inputs
from tbdask.models.default.tasks import Task
from tbdask.models.default.variables import Source

PREDICTIONS = "predictions"  # in place of a table

_LEAST_DEVIATION = 0.15  # of a probability: a prediction that hardly varies is not blown up


class Verdict(NamedTuple):
    """One task on some scans, of `samples` rows each. `trust` blends a line with one that takes no texture."""

    samples: int
    inputs: Reals
    trust: Reals
    line: Line
    plain: Line

    @property
    def probabilities(self) -> Reals:
        trust = self.trust[:, None]
        logits = trust * self.line.logits(self.inputs) + (1 - trust) * self.plain.logits(self.inputs)
        return np.asarray(softmax(logits, axis=1))

    @property
    def by_scan(self) -> Reals:
        """The probabilities as [scan, sample, class]."""
        return self.probabilities.reshape(-1, self.samples, len(self.line.offsets))

    def contributions(self, directions: Reals) -> Reals:
        """[sample, input]: each input's part of the logits, combined as in `directions` [sample, class]."""
        weights = self.trust[:, None] * directions @ self.line.weights.T
        weights[:, : len(self.plain.weights)] += (1 - self.trust[:, None]) * directions @ self.plain.weights.T
        return np.asarray(self.inputs * weights)


class Member(NamedTuple):
    """A task's model. `targets` are its columns of the views' scores, and `scaler` is for the others' predictions."""

    name: NDArray[np.str_]
    samples: Indices
    targets: Indices
    plain: Line
    first: Line
    scaler: Scaler
    second: Line

    def first_verdict(self, inputs: Inputs, trust: Reals) -> Verdict:
        samples = int(self.samples)
        return Verdict(samples, own_inputs(inputs, self.targets), trust.repeat(samples), self.first, self.plain)


class Committee(NamedTuple):
    """The encoders go by the number of samples in a scan, and the members by their task."""

    layout: Layout
    encoders: dict[int, Encoder]
    members: dict[int, Member]

    @classmethod
    def of(
        cls, layout: Layout, profiles: Sequence[Profile], tasks: Sequence[Task], patients: Indices, folds: Indices
    ) -> tuple[Self, list[Verdict]]:
        """Also each task's verdict on the training scans, from held-out inputs."""
        encoders, stackers, targets = _stackers(layout, profiles, tasks, patients)
        held_out = {n: stacker.held_out(folds) for n, stacker in stackers.items()} if len(tasks) > 1 else {}
        members, verdicts = {}, []
        for n, task in enumerate(tasks):
            stacker, others = stackers[n], _others(held_out, n, len(profiles), task.samples)
            scaler = Scaler.of(others, _LEAST_DEVIATION)
            first = stacker.line(others[:, :0])
            plain = stacker.plain_line() if layout.widths else first
            second = stacker.line(scaler.scores(others)) if held_out else first
            members[n] = Member(np.array(task.name), np.array(task.samples), targets[n], plain, first, scaler, second)
            inputs = np.hstack([stacker.inputs, scaler.scores(others)])
            verdicts.append(Verdict(task.samples, inputs, np.ones(len(inputs)), second, plain))
        return cls(layout, encoders, members), verdicts

    def verdicts(self, profiles: Sequence[Profile], trust: Reals) -> list[Verdict]:
        inputs = {samples: own.inputs(self.layout, profiles, samples) for samples, own in self.encoders.items()}
        firsts = {n: member.first_verdict(inputs[int(member.samples)], trust) for n, member in self.members.items()}
        predictions = {n: verdict.by_scan for n, verdict in firsts.items()}
        verdicts = []
        for n, member in self.members.items():
            others = member.scaler.scores(_others(predictions, n, len(profiles), int(member.samples)))
            verdicts.append(firsts[n]._replace(inputs=np.hstack([firsts[n].inputs, others]), line=member.second))
        return verdicts

    def sources(self, task: int) -> list[Source]:
        """Of each of a task's inputs. A prediction's column is its task's number."""
        member = self.members[task]
        samples = int(member.samples)
        sources = []
        for source in self.encoders[samples].sources(self.layout, samples):
            sources += [source] * (1 if source.column else len(member.targets))
        for n, other in self.members.items():
            if n != task:
                sources += [Source(PREDICTIONS, str(n))] * len(other.targets) * max(int(other.samples) // samples, 1)
        return sources


def _stackers(
    layout: Layout, profiles: Sequence[Profile], tasks: Sequence[Task], patients: Indices
) -> tuple[dict[int, Encoder], dict[int, Stacker], dict[int, Indices]]:
    encoders, stackers, targets = {}, {}, {}
    for samples in sorted({task.samples for task in tasks}):
        weights = {n: task.row_weights(patients) for n, task in enumerate(tasks) if task.samples == samples}
        pairs = [(n, told) for n in weights for told in tasks[n].told_apart]
        row_weights = np.column_stack([weights[n] for n, _ in pairs])
        wanted = np.column_stack([tasks[n].classes.ravel() == told for n, told in pairs])
        centred = (row_weights > 0) * (wanted - np.average(wanted, axis=0, weights=row_weights))
        taught = fit_encoder(layout, profiles, patients, centred, row_weights)
        encoders[samples] = taught.encoder
        for n in weights:
            targets[n] = np.flatnonzero([owner == n for owner, _ in pairs])
            stackers[n] = Stacker.of(tasks[n], weights[n], taught, targets[n])
    return encoders, dict(sorted(stackers.items())), targets


def _others(predictions: Mapping[int, Reals], task: int, scans: int, samples: int) -> Reals:
    """[sample, input]: the other tasks' probabilities. A scan sees the smaller and the larger of its lungs'."""
    columns = [np.empty((scans, samples, 0))]
    for n, probabilities in predictions.items():
        if n != task:
            told = probabilities[:, :, 1:] if probabilities.shape[2] == 2 else probabilities
            if samples == 1:
                told = np.concatenate(np.unstack(np.sort(told, axis=1), axis=1), axis=1)[:, None]
            columns.append(np.broadcast_to(told, (scans, samples, told.shape[2])))
    joined = np.dstack(columns)
    return joined.reshape(scans * samples, joined.shape[2])
