"""Rows that name patients, with or without time points, and by private spellings."""

import pytest

from tbdask.errors import UsageError
from tbdask.inputs.labels.table import read_labels

PATIENTS = {"a": "P01", "b": "P01", "c": "P02", "d": "P03"}
TIMES = {"a": "baseline", "b": "month 6", "c": "baseline", "d": "baseline"}
DATES = {"a": "2024-01-02 09:30", "b": "2024-02-01", "c": "2024-03-25", "d": "2024-04-04"}
DAYS = {"a": "day 0", "b": "day 30"}
ALIASES = {"004711": "P01", "MRN-77/b": "P02", "Doe_Jane": "d"}
PRIVATE = "4711", "mrn-77", "mrn 77", "doe", "roe"


@pytest.fixture
def read(tmp_path):
    def read(text, patients=PATIENTS, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return read_labels(tmp_path / "labels.csv", list(patients), patients=patients, **options)

    return read


def codes(labels):
    return labels.targets["y"].cat.codes.to_dict()


def assert_nothing_private(*results):
    text = " ".join(map(str, results)).casefold()
    assert [spelling for spelling in PRIVATE if spelling in text] == []


@pytest.mark.parametrize("heading", ["Patient ID", "ID", "Пациент"])
def test_a_patients_row_applies_to_all_their_scans(read, heading):
    labels = read(f"{heading},y\nP01,1\np2,0\nP09,1\n", timepoints=TIMES)
    assert codes(labels) == {"a": 1, "b": 1, "c": 0}
    assert labels.patients.to_dict() == {"a": "P01", "b": "P01", "c": "P02"}
    notes = "\n".join(labels.notes)
    for part in ["all of its patient's scans: 3 of the 4", "'p2' (row 3) as P02", "'P09' (row 4)", "trained on: d"]:
        assert part in notes


@pytest.mark.parametrize(
    ("text", "patients", "expected"),
    [
        ("patient,Datei,y\nP01,a,1\nP01,z,0\nP02,c,0\n", PATIENTS, {"a": 1, "c": 0}),
        ("patient,y\nP,1\nQ,0\n", {"P": "P", "P_2": "P", "Q": "Q"}, {"P": 1, "P_2": 1, "Q": 0}),
        ("scan,y\nP,1\nQ,0\n", {"P": "P", "P_2": "P", "Q": "Q"}, {"P": 1, "Q": 0}),
        ("patient,Age,y\nP,31,1\nQ,30,0\n", {"30": "P", "31": "Q"}, {"30": 1, "31": 0}),
        ("ID,patient,y\n1,Q,0\n2,P,1\n", {"1": "P", "2": "Q"}, {"1": 1, "2": 0}),
        ("patient,y\nP,1\nQ,0\n", {"1": "P", "b": "Q"}, {"1": 1, "b": 0}),
        ("patient,ID,y\nP,a,1\nQ,b,0\nR,x,1\nS,z,1\n", dict(zip("abcd", "PQRS", strict=True)), {"a": 1, "b": 0}),
        ("Nr,Fall,y\n1,2,1\n2,9,1\n3,1,0\n", {"a": "1", "b": "2", "c": "3"}, {"a": 0, "b": 1}),
        ("patient,y\n45/2,1\n1,1\n3,0\n", {"a": "1", "b": "2", "c": "3"}, {"a": 1, "c": 0}),
    ],
)
def test_scans_and_patients_are_not_mistaken_for_each_other(read, text, patients, expected):
    assert codes(read(text, patients, targets=["y"])) == expected


def test_another_column_can_group_patients(read):
    assert list(read("patient,Site,y\nP01,x,1\nP02,x,0\nP03,z,0\n", group="site").patients) == ["x", "x", "x", "z"]


@pytest.mark.parametrize(
    ("timepoints", "first", "second", "other"),
    [
        (TIMES, "Baseline", "6 months", "BL"),
        (TIMES, "month 0", "M6", ""),
        (DATES, "02.01.2024", "01.02.2024", "25.03.2024"),
        (DATES, "1/2/24", "2/1/24", "3/25/24"),
        ({"a": "01/02/2024", "b": "02/01/2024"}, "01/02/2024", "02/01/2024", "anything"),
        (DAYS, "02.01.2024", "01.02.2024", "25.03.2024"),
        ({"a": "day 14", "b": "day 28"}, "week 2", "D28", "week 2"),
        ({"a": "1", "b": "2", "c": "1"}, "1.0", "02", "2024-01-01"),
    ],
)
def test_rows_reach_the_scan_of_their_time_point(read, timepoints, first, second, other):
    labels = read(f"patient,visit,y\np1,{second},0\nP01,{first},1\nP02,{other},1\n", timepoints=timepoints)
    assert codes(labels) == {"a": 1, "b": 0, "c": 1}


def test_a_visit_without_a_scan_is_left_out(read):
    labels = read("patient,visit,y\nP01,baseline,1\nP01,month 2,0\nP02,week 8,1\nP03,baseline,0\n", timepoints=TIMES)
    assert codes(labels) == {"a": 1, "d": 0}
    assert "Rows whose patient has no scan at that time point were left out: 3, 4." in labels.notes


@pytest.mark.parametrize(
    ("text", "timepoints", "message"),
    [
        ("patient,y\nP01,1\nP02,0\nP01,0\n", TIMES, "rows 2, 4 are all about patient P01.*scan or time point"),
        ("patient,visit,y\nP01,BL,1\nP01,baseline,0\n", TIMES, "rows 2, 3 are all about scan a"),
        ("patient,visit,y\nP01,1,1\nP01,2,0\n", TIMES, r"not clear.*'1' \(row 2\).*a \(baseline\), b \(month 6\)"),
        ("patient,visit,y\nP01,baseline,1\nP02,baseline,0\n", {}, r"not clear.*a \(no time point\).*remove or rename"),
        ("patient,visit,y\nP02,baseline,1\nP02,month 6,0\n", {}, "not clear.*Patient P02"),
        ("patient,visit,y\nP01,,1\nP02,baseline,0\n", TIMES, "not clear.*row 2"),
        ("patient,date,y\nP01,01/02/2024,1\nP01,02/01/2024,0\n", DATES, "not clear.*dates as 2024-01-31"),
        ("patient,date,y\nP01,2023-05-05,1\nP02,2023-06-06,0\n", DATES, "no row has the time point of a scan"),
        ("patient,visit,y\nP01,baseline,1\nP01,month 1,0\n", DAYS, r"not clear.*b \(day 30\)"),
        ("patient,date,y\nP01,2024-01-02,1\nP01,2024-02-02,0\n", DAYS, "not clear"),
        ("patient,date,y\nP01,2024-01-02,1\nP01,2024-02-01,0\nP01,2024-03-02,0\n", DAYS, "not clear"),
        ("patient,y\nQ1,1\nQ2,0\n", {}, "no row names a scan or a patient.*Q1, Q2.*P01, P02"),
        ("P01,yes\nP02,no\nP03,yes\n", {}, "Add a header"),
    ],
)
def test_no_scan_is_guessed(read, text, timepoints, message):
    with pytest.raises(UsageError, match=message):
        read(text, timepoints=timepoints)


@pytest.mark.parametrize(
    "text",
    [
        "PatientID,y\n004711,1\nMRN-77/b,0\nDoe_Jane,1\n",
        "Name,Fall,y\nRoe A,4711,1\nRoe B,mrn 77 B,0\nRoe C,DOE^JANE,1\nRoe D,94711,0\n",
        "Patient name,MRN,y\nRoe A,4711.0,1\nRoe B,MRN-77/b,0\nRoe C,P03,1\n",
        "folder,patient,y\na,4711,1\nb,004711,1\nc,mrn-77/B,0\nD:\\ct\\doe jane.zip,Roe,1\nRoe,Roe 2,0\n",
        "scan,Patient name,y\na,Roe A,1\nb,ROE^A,1\nc,Roe B,0\nDoe_Jane,Roe C,1\n",
    ],
)
def test_private_spellings_are_matched_and_never_repeated(read, text):
    labels = read(text, aliases=ALIASES)
    assert codes(labels) == {"a": 1, "b": 1, "c": 0, "d": 1}
    assert labels.patients.to_dict() == PATIENTS
    assert_nothing_private(labels, labels.notes)


def test_a_patient_whom_the_cohort_does_not_know_still_groups_scans(read):
    labels = read("scan,patient,y\na,4711,1\nc,Roe,0\nd,roe,1\n", aliases=ALIASES)
    assert labels.patients.to_dict() == {"a": "P01", "c": "P02", "d": "P02"}


def test_aliases_leave_label_cells_alone_and_ambiguous_ids_unmatched(read):
    labels = read("patient,y\n1,0\n007,1\n7,0\n", aliases={"1": "P01", "007": "P02", "07": "P03"})
    assert codes(labels) == {"a": 0, "b": 0, "c": 1}
    assert list(labels.targets["y"].cat.categories) == ["0", "1"]
    assert "Rows that match no patient were left out: row 4." in labels.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,y\nRoe A,1\nRoe B,0\n", "Rows 2, 3 match nothing"),
        ("patient,y\n004711,1\n4711,0\n", "rows 2, 3 are all about patient P01"),
        ("scan,patient,y\na,004711,1\na,MRN-77/b,1\nc,Roe,0\n", r"differ in 'patient' \(P01, P02\)"),
        ("patient,date,y\n004711,Roe,1\nMRN-77/b,2024-01-01,0\n", "meant by row 2 in"),
        ("Doe_Jane,yes\n004711,no\n", "Add a header"),
    ],
)
def test_errors_give_rows_where_there_are_aliases(read, text, message):
    with pytest.raises(UsageError, match=message) as stop:
        read(text, aliases=ALIASES)
    assert_nothing_private(stop.value)


def test_private_dates_are_dropped_where_no_patient_has_a_second_scan(read):
    labels = read(
        "patient,date,y\n1,2024-01-02,1\n2,2024-03-04,0\n", {"a": "P", "b": "Q"}, aliases={"1": "P", "2": "Q"}
    )
    assert (codes(labels), labels.timepoints) == ({"a": 1, "b": 0}, {})


def test_a_column_of_names_is_not_quoted_as_free_text(read):
    text = "scan,Who\n" + "".join(f"s{n},Roe {n}\n" for n in range(8))
    with pytest.raises(UsageError, match=r"free text \(8 values\)"):
        read(text, {f"s{n}": f"P{n}" for n in range(8)}, aliases={"Roe 0": "P0"})
