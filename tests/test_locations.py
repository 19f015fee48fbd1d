import pickle
from pathlib import Path

import pytest

from tbdask.errors import UsageError
from tbdask.locations import S3Path, locate, on_disk


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("s3://bucket", None, S3Path("bucket")),
        ("S3://bucket/a b/#1%20/", None, S3Path("bucket", "a b/#1%20")),
        ("../masks/x.nii", S3Path("bucket", "study/scans"), S3Path("bucket", "study/masks/x.nii")),
        ("s3://other/x.nii", Path("/data"), S3Path("other", "x.nii")),
        ("/data/x.nii", S3Path("bucket"), Path("/data/x.nii")),
        ("~/x.nii", Path("/data"), Path.home() / "x.nii"),
    ],
)
def test_where_a_text_points(text, start, expected):
    assert locate(text, start) == expected == pickle.loads(pickle.dumps(expected))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("gs://bucket/x", "does not open gs://"),
        ("https://user:hunter2@host/x", "does not open https://"),
        ("s3://key:hunter2@bucket/x", "AWS_"),
        ("s3://key:hunter2/more@bucket/x", "AWS_"),
        (Path("s3://bucket/x"), "as text"),
    ],
)
def test_other_urls_are_refused_without_being_repeated(given, message):
    with pytest.raises(UsageError, match=message) as refusal:
        locate(given)
    assert "hunter2" not in str(refusal.value)


def test_a_url_never_becomes_a_local_folder():
    with pytest.raises(UsageError, match="--to cannot be on S3"):
        on_disk("s3://bucket/x", "--to")
