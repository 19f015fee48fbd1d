import pytest

from tbdask.errors import UsageError
from tbdask.report.submissions import Scores, submission, validate

REPORT_2019 = {
    "CTR_LeftLungAffected": 0.1,
    "ctr_right_lung_affected": 0.2,
    "CTR_LungCapacityDecrease": 0.6,
    "Calcification": 0.3,
    "CTR_Pleurisy": 0.5,
    "CTR_Caverns": 0.4,
    "SVR_Severity": 1e-7,
}


def numbers(text):
    return [float(field) for field in text.split(",")[1:]]


def test_the_2019_report_is_in_the_organisers_order_and_not_the_tables():
    scores = Scores({"CTR_TST_001": REPORT_2019})
    assert numbers(submission("imageclef-2019-ctr", scores)) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    assert submission("imageclef-2019-svr", scores) == "CTR_TST_001,0.0000001000\n"
    assert numbers(submission("imageclef-2019-ctr", scores._replace(sides_swapped=True)))[:3] == [0.2, 0.1, 0.3]


@pytest.mark.parametrize(
    ("by_scan", "message"),
    [
        ({"a,b": {"SVR_Severity": 0.5}}, "no comma"),
        ({"a": {"SVR_Severity": None}}, "no number from 0 to 1: a"),
        ({"a": {"SVR_Severity=1": 0.2, "SVR_Severity=2": 0.3, "SVR_Severity=3": 0.5}}, "two classes"),
        ({"a": {"SVR_Severity": 0.5, "Severity": 0.5}}, "one prediction"),
    ],
)
def test_nothing_invalid_is_written(by_scan, message):
    with pytest.raises(UsageError, match=message):
        submission("imageclef-2019-svr", Scores(by_scan))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0\n", "missing: b"),
        ("a,0\nb,1\nb,1\n", "repeated: b"),
        ("a,0\nb,1\nc,1\n", "not test scans: c"),
        ("a,0\nb,1,0\n", "without 2 fields.*: b"),
        ("a,-0.1\nb,1\n", "from 0 to 1: a"),
        ("a,nan\nb,1.01\n", "from 0 to 1: a, b"),
    ],
)
def test_each_rule_is_checked(text, message):
    validate("imageclef-2019-svr", "a,0\nb,1\n", ["a", "b"])
    with pytest.raises(UsageError, match=message):
        validate("imageclef-2019-svr", text, ["a", "b"])
