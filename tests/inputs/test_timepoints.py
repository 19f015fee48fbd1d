import pytest

from tbdask.errors import UsageError
from tbdask.inputs.timepoints import order_timepoints


def places(*patients):
    """The places of the first patient's time points."""
    texts = {(n, k): text for n, series in enumerate(patients) for k, text in reversed(list(enumerate(series)))}
    found = order_timepoints(texts, {scan: f"P{scan[0]}" for scan in texts})
    return [found[0, k] for k in range(len(patients[0]))]


@pytest.mark.parametrize(
    "series",
    [
        ("-1", "0", "1,5", "2.0", "10"),
        ("0E+00", "1.5E+00", "2", "1,2E+03"),
        ("0.125", "1.667"),
        ("T0", "t2", "T10"),
        ("Baseline", "month 2", "Month-6", "M10", "12 months", "final"),
        ("screening", "day -7", "base line", "day 10", "week 2", "1st month", "6-month follow-up", "1 year"),
        ("Pre-treatment", "mid-treatment", "End of treatment", "posttreatment", "Follow-up"),
        ("before", "relapse"),
        ("baseline", "visit 2", "Visit_10"),
        ("baseline", "2023-12-31", "2024/1/2", "2024-01-02 09:30:00", "2024-01-02T10:00:00Z", "20240201", "2024.10.01"),
        ("31 Dec 2023", "Jan 2, 2024", "01-FEB-24", "March 2024", "10/2024", "2024-11"),
        ("13.01.2024", "01.02.2024", "2.2.2024 9:30", "01032024"),
        ("01/13/2024", "02/01/2024", "1/2/25"),
        ("01/01/2023", "02/03/2024"),
    ],
)
def test_time_points_are_ordered(series):
    assert places(series) == list(range(len(series)))


def test_spellings_of_one_time_share_a_place():
    assert places(("week 2", "14 days", "baseline")) == [1, 1, 0]


def test_another_patients_date_settles_the_order():
    assert places(("01/02/2024", "02/01/2024"), ["25/01/2024"]) == [1, 0]
    assert places(("01/02/2024", "02/01/2024"), ["01/25/2024"]) == [0, 1]


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (("01/02/2024", "02/01/2024"), "P0.*01/02/2024.*day/month/year.*month/day/year.*2024-01-31"),
        (("24/01/25", "25/01/24"), "day/month/year.*year/month/day"),
        (("25/01/2024", "01/25/2024"), "fit neither"),
        (("month 12", "end of treatment"), "not clear whether"),
        (("2024-01-01", "3"), "not clear whether"),
        (("admission", "discharge"), "not clear whether"),
        (("day 30", "day 1,200"), "day 1,200 may be a fraction or thousands"),
        (("(3)", "2"), "not clear whether"),
        (("3-", "2"), "not clear whether"),
        (("3 Jan", "2 Feb"), "not clear whether"),
    ],
)
def test_no_order_is_guessed(series, message):
    with pytest.raises(UsageError, match=message):
        places(series)
