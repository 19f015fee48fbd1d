"""How a manifest's row names a study's series. A manifest lies outside the output, so this may show tags."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tbdask.inputs.dicom.studies import Candidate, Study
from tbdask.locations import Location


def manifest_cells(studies: Sequence[Study]) -> list[dict[str, object]]:
    below = Counter(folder for study in studies for folder in set().union(*_lineages(study.series)))
    return [_cells(study, below) for study in studies]


def _cells(study: Study, studies_below: Mapping[Location, int]) -> dict[str, object]:
    """The path holds every series to choose from, if it can without holding another study."""
    if studies_below[path := _common_folder(study.series)] > 1:
        path = _common_folder(study.series[:1])
    numbers = [one.slices.traits.number for one in study.series]

    def name(one: Candidate) -> str:
        number = one.slices.traits.number
        is_plain = studies_below[path] == 1 and number is not None and numbers.count(number) == 1
        return str(number) if is_plain else one.identity.series_uid

    choices = (f"{name(one)}: {one.slices} {one.identity.description}".strip() for one in study.series)
    return {"path": path, "series": name(study.series[0]), "choices": "; ".join(choices)}


def _common_folder(series: Sequence[Candidate]) -> Location:
    first, *others = _lineages(series)
    return next(folder for folder in first if all(folder in lineage for lineage in others))


def _lineages(series: Sequence[Candidate]) -> list[list[Location]]:
    return [_lineage(bundle.container) for one in series for bundle in one.slices.bundles]


def _lineage(path: Location) -> list[Location]:
    return [path] if path == path.parent else [path, *_lineage(path.parent)]
