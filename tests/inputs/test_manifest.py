import datetime

import openpyxl
import pytest

from tbdask.errors import UsageError
from tbdask.inputs.cohort import find_scans
from tbdask.inputs.labels.table import read_labels
from tbdask.inputs.members import ScanFiles
from tbdask.pipeline.roster import draw_up
from tbdask.store.records import Roster

FILES = "a.nii", "x/ct.nii", "y/ct.nii", "two  spaces e\u0301.nii", "masks/a.nii", "masks/ct_mask.nii", "own.nii"
NOBODY = Roster(members={})


@pytest.fixture
def read(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def cohort(text, name="manifest.csv", masks=None, known=None):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        return find_scans(tmp_path / name, masks, known=known or {}, holds=lambda *_: True, ignore=None)

    return cohort


def ids(cohort):
    return [scan.id for scan in cohort.scans]


def test_every_column_counts_however_it_is_spelt(read, tmp_path):
    cohort = read(
        "\ufeffCohort of 2024;;\r\n\r\n Path ;SCAN;Patient ID;Time point;Mask;Series;Exclude;Notes\r\n"
        "a.nii;007;P-01;month 2;own.nii;;no;\r\nx\\ct.nii;;p1;baseline;NA;;;\r\ny/ct.nii;;P2;;;;YES;moved\r\n",
        masks=tmp_path / "masks",
    )
    assert cohort.scans[0] == ScanFiles("007", "a.nii", tmp_path / "a.nii", tmp_path / "own.nii")
    assert (cohort.scans[1].id, cohort.scans[1].path) == ("ct", tmp_path / "x" / "ct.nii")
    assert cohort.patients == {"007": "P-01", "ct": "P-01"}
    assert cohort.timepoints == {"007": "month 2", "ct": "baseline"}
    assert "not used: Notes" in cohort.notes[0]
    assert cohort.scans[1].mask == tmp_path / "masks" / "ct_mask.nii"


def test_paths_alone_are_enough_and_start_from_the_manifest(read, tmp_path):
    cohort = read(f"path\nct.nii\n../y/ct.nii\n{tmp_path}/a.nii\n../{FILES[3]}\nabsent.nii\n", name="x/list.txt")
    assert ids(cohort) == ["a", "absent", "ct", "two spaces é", "y_ct"]
    assert [scan.id for scan in cohort.scans if not scan.path.exists()] == ["absent"]


def test_a_workbooks_dates_are_ordered(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ("path", "patient", "date"),
        ("a.nii", 7, datetime.date(2024, 2, 1)),
        ("own.nii", 7, datetime.date(2024, 1, 2)),
    ):
        book.active.append(row)
    book.save(tmp_path / "m.xlsx")
    roster, _ = draw_up(read(None, "m.xlsx"), tmp_path, None, NOBODY)
    assert [(member.timepoint, member.order) for member in roster.members.values()] == [
        ("2024-02-01", 1),
        ("2024-01-02", 0),
    ]


def test_a_follow_up_scan_without_a_time_point_is_noted(read):
    (note,) = read("path,patient,visit\na.nii,P,1\nown.nii,P,#N/A\nx/ct.nii,Q,\n").notes
    assert note.endswith("no change is shown for them: 3.")


def test_given_ids_outrank_others_and_earlier_ones_stay(read):
    assert ids(read("path,scan\nown.nii,a\na.nii,\n")) == ["a", "a_2"]
    assert ids(read("path\nx/ct.nii\n", known={"x/ct.nii": "x_ct"})) == ["x_ct"]
    with pytest.raises(UsageError, match=r"row 2 gives the id 'A'.*has a scan 'a'"):
        read("path,scan\na.nii,A\n", known={"a.nii": "a"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scan,Cavity\na,1\n", "needs a column 'path'.*--labels"),
        ("path,file\na.nii,a.nii\n", "all stand for 'path'"),
        ("path,scan\na.nii,\n./x/../a.nii,\n", "rows 2, 3 list the same file"),
        ("path,scan\na.nii,s\nown.nii,S\n", "rows 2, 3 give the same id"),
        ("path,scan\na.nii,../s\n", "row 2 has the id '../s'"),
        ("path,scan\n,s\n", "row 2 has no path"),
        ("path,series\na.nii,3\n", "row 2 names the series '3'"),
        ("path,exclude\na.nii,maybe\n", "row 2 has 'maybe'"),
        ("path,exclude\na.nii,x\n", "not excluded"),
        ("path\nscans/a.nii\n", "none of its files exists.*manifest's own folder"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(UsageError, match=f"manifest.csv: .*{message}"):
        read(text)


def test_a_label_tables_time_points_count_until_the_next_table(read, tmp_path):
    cohort, table = read("path\na.nii\nown.nii\n"), tmp_path / "labels.csv"
    table.write_text("scan,subject,Visit,Cavity\na,P,week 10,0\nown,P,week 2,1\n")
    roster, _ = draw_up(cohort, tmp_path, read_labels(table, ids(cohort)), NOBODY)
    assert [(member.patient, member.order) for member in roster.members.values()] == [("P", 1), ("P", 0)]
    assert draw_up(cohort, tmp_path, None, roster) == (roster, [])


def test_doubtful_dates_stop_a_manifest_and_are_noted_for_a_label_table(read, tmp_path):
    cohort = read("path,patient,date,Cavity\na.nii,P,01/02/2024,0\nown.nii,P,02/01/2024,1\n")
    with pytest.raises(UsageError, match="day/month/year"):
        draw_up(cohort, tmp_path, None, NOBODY)
    labels = read_labels(tmp_path / "manifest.csv", ids(cohort))
    roster, (note,) = draw_up(read("path\na.nii\nown.nii\n"), tmp_path, labels, NOBODY)
    assert "day/month/year" in note
    assert {member.order for member in roster.members.values()} == {None}


def test_a_labelled_scan_needs_a_patient_where_others_have_one(tmp_path):
    (tmp_path / "labels.csv").write_text("scan,Cavity\na,0\nb,1\n")
    with pytest.raises(UsageError, match="the manifest has no patient for the scan in row 3"):
        read_labels(tmp_path / "labels.csv", ["a", "b"], patients={"a": "P"})
