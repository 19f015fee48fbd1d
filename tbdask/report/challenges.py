"""Which of ImageCLEF's CT-report tasks a set of labels belongs to, and how that task is scored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from tbdask.errors import UsageError
from tbdask.models.scores import Challenge
from tbdask.report.submissions import FORMATS, matching_columns

# In 2020 the two sides of a finding, which are neighbours in a submission, make one AUC.
_TASKS = (("ImageCLEF 2019", "imageclef-2019-ctr", 1), ("ImageCLEF 2020", "imageclef-2020-ctr", 2))


def challenge_of(names: Mapping[str, Sequence[str]]) -> Challenge | None:
    """`names` has the classes of each label. Labels besides the task's, such as severity, play no part."""
    binary = [label for label, classes in names.items() if len(classes) == 2]
    for task, submission, pooled in _TASKS:
        with suppress(UsageError):
            labels = matching_columns(submission, FORMATS[submission], binary)
            return Challenge(task, tuple(tuple(labels[at : at + pooled]) for at in range(0, len(labels), pooled)))
    return None
