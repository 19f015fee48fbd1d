import shlex

import openpyxl
import pytest

from tbdask.errors import UsageError
from tbdask.inputs.labels.table import read_labels

SCANS = ["a", "b", "c", "007"]
CLEAN = "scan,Cavity\na,1\nb,0\nc,\n007,1\n"
CAVITY = {"007": 1, "a": 1, "b": 0, "c": -1}
HEADER_2019 = "Filename,md_Relapse,md_Severity,SVR_Severity,CTR_Caverns"


@pytest.fixture
def read(tmp_path):
    def read(text, scans=SCANS, **options):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return read_labels(tmp_path / "labels.csv", scans, **options)

    return read


def codes(labels):
    """The only label as 1 for positive, 0 for negative and −1 for missing."""
    return labels.targets.squeeze(axis=1).cat.codes.to_dict()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        "TB cohort, spring\nExported,2024\n\n" + CLEAN,
        "sep=;\n SCAN ; Cavity \na;1,0\nb;0,0\nc;NA\n007;1,0\n",
        "Cavity,Datei\nYes.,a.nii.gz\nFALSE,scans/b.NII\nn/a,C:\\ct\\c.nii\n1.0,007.nrrd\n",
        "Title\nDatei,Cavity\na,HIGH\nb,low\nc,?\n007,High\n",
        ",scan,Cavity,\n0,a,2,\n1,b,1,\n2,c,#N/A,\n3,007,2,\n",
        "scan,Cavity\na,10\nb,9\nc,-\n007,10\n",
        "scan,Cavity\na,+\nb,-\nc,\n007,+\n",
        "scan,Cavity\nA,present\nb,Absent\nc\n7,Present\n",
        "scan,Cavity\na\x00,1\x00\nb,\x1b[31m0\x1b[0m\nc,\x00\n007,\u202a1\u202c\n",
        CLEAN + "a.nii,yes\nb,\nscan,Cavity\nTotal,17.5\n",
    ],
)
def test_every_form_gives_the_clean_result(read, text):
    labels = read(text)
    assert list(labels.targets) == ["Cavity"]
    assert codes(labels) == CAVITY
    assert labels.patients.to_dict() == {scan: scan for scan in SCANS}


def test_a_workbook_with_a_cover_sheet_numbers_and_merged_patients(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read", "me"])
    sheet = workbook.create_sheet()
    for row in [["Cohort"], ["Patient ID", "File", "Cavity"], [1, "a", True], [None, "b", 0], [2, "c"], [3, 7, 1.0]]:
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    workbook.save(tmp_path / "labels.XLSX")
    labels = read_labels(tmp_path / "labels.XLSX", SCANS)
    assert codes(labels) == CAVITY
    assert labels.patients.to_dict() == {"a": "1", "b": "1", "c": "2", "007": "3"}


def test_notes_say_what_was_assumed(read):
    notes = "\n".join(read("scan,Sex\nA,2\nb,1\nstray,1\n").notes)
    for part in [
        "2 of the 4 scans",
        "'A' (row 2) as a",
        "'stray' (row 4)",
        "not trained on: 007, c",
        "'2' is positive",
    ]:
        assert part in notes


@pytest.mark.parametrize(
    ("text", "scans", "expected"),
    [
        ("id,y\n7,0\n007,1\n", ["7", "007"], {"7": 0, "007": 1}),
        ("id,y\n7,0\n007,1\nb,0\n", ["007", "b"], {"007": 1, "b": 0}),
        ("id,y\n7,0\na,1\nb,0\n", ["07", "007", "a", "b"], {"a": 1, "b": 0}),
        ("id,y\n/data/s1/ct.nii,0\ns2\\ct.nii,1\n", ["s1_ct", "s2_ct"], {"s1_ct": 0, "s2_ct": 1}),
        ("id,y\n1.2.3,0\n1.2.4.nii,1\n", ["1.2.3", "1.2.4"], {"1.2.3": 0, "1.2.4": 1}),
        ("#,patient,y\n1,3,0\n2,1,1\n3,9,1\n", ["1", "2", "3"], {"3": 0, "1": 1}),
        ("Patient,Datei,y\n2,001,0\n1,002,1\n", ["001", "002"], {"001": 0, "002": 1}),
        ("y,Nr\n0,1\n1,2\n1,3\n0,4\n", ["1", "2", "3", "4"], {"1": 0, "2": 1, "3": 1, "4": 0}),
    ],
)
def test_rows_reach_the_right_scans(read, text, scans, expected):
    assert codes(read(text, scans, targets=["y"])) == expected


def test_spellings_of_a_patient_are_joined(read):
    labels = read("scan,subject,y\na,P-01,1\nb,p1,0\nc,P 1-1,0\nd,P11,0\n007,,\n", [*SCANS, "d"])
    assert labels.patients.to_dict() == {"a": "P-01", "b": "P-01", "c": "P 1-1", "d": "P11", "007": "007"}
    assert any("P-01 = p1" in note for note in labels.notes)


def test_options_name_columns_in_any_case(read):
    text = "scan,patient,Site,TB type,Age\na,1,x,10,30\nb,2,x,2,41\nc,3,y,3,52\n"
    labels = read(text, targets=["tb_type"], group="SITE")
    assert list(labels.targets["TB type"].cat.categories) == ["2", "3", "10"]
    assert list(labels.patients) == ["x", "x", "y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{HEADER_2019}\na,0,2,HIGH,1\nb,1,5,LOW,1\n", ["SVR_Severity", "CTR_Caverns"]),
        ("Filename,LeftLungAffected,CavernsRight\na,0,1\nb,1,0\n", ["LeftLungAffected", "CavernsRight"]),
        ("FileName,TypeOfTB\na,1\nb,5\nc,3\n", ["TypeOfTB"]),
    ],
)
def test_imageclef_targets_are_known(read, text, expected):
    assert list(read(text).targets) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("scan,Has cavity,Age,y\na,1,3.5,n\nb,0,4,y\nc,0,5,y\n", {}, "--targets 'Has cavity,y' --clinical Age$"),
        ("scan,Age\na,30.5\nb,41\nc,52\n", {}, "'Age' looks continuous.*targets are classes"),
        (f"{HEADER_2019}\na,0,2,HIGH,1\n", {"targets": ["md_severity"]}, "md_Severity is never used"),
        ("Filename,md_Severity\na,1\nb,4\n", {}, "no target"),
        ("scan,y\na,1\nb,yes\n", {}, "no usable target.*y is 1"),
        (CLEAN + "\na.nii,0\n", {}, r"rows 2, 7 are all about scan a.*'Cavity' \(1, 0\)"),
        ("scan,patient,y\na,1,1\na,2,1\nb,3,0\n", {}, "rows 2, 3.*'patient'"),
        ("scan,patient,y\na,1,1\nb,,0\n", {}, "no patient in row 3"),
        ("y,scan\n1,x\n0,z\n", {}, "no row names a scan. Column 'scan' holds x, z, but the scans are a, b"),
        (CLEAN, {"targets": ["Cavty"]}, "no column 'Cavty'.*--targets.*Cavity"),
        (CLEAN, {"targets": ["scan"]}, "names scans or patients"),
        (CLEAN, {"group": "who"}, "no column 'who'.*--group"),
        ("scan,y,Y\na,1,0\nb,0,1\n", {"targets": ["y"]}, "2 columns are named 'y'"),
        ("a,1\nb,0\nc,1\n", {}, "Add a header"),
        ("stray,1\nb,0\nc,1\n", {}, "Add a header"),
        (f"{HEADER_2019}\na,0,2,HIGH,1\n", {"clinical": ["md_Severity"]}, "md_Severity is never used"),
        (CLEAN, {"clinical": ["Age"]}, "no column 'Age'.*--clinical"),
        (CLEAN, {"clinical": ["scan"]}, "names scans or patients.*--clinical"),
        (CLEAN, {"clinical": ["cavity"], "targets": ["Cavity"]}, "Cavity cannot be both"),
        ("patient,y\nP1,1\nP2,0\n", {}, "If the rows are patients, give a manifest"),
        ("scan,y\na,1,0\nb,0,0\n", {}, "row 2 has 3 cells"),
        ('scan,y\na,1\nb,"0\nc,1\n', {}, "row 3.*quotation marks"),
        ("scan,y\n", {}, "nothing below the header"),
        ("", {}, "holds no table"),
    ],
)
def test_faults_name_the_file_and_the_place(read, text, options, message):
    with pytest.raises(UsageError, match=f"labels.csv.*{message}"):
        read(text, **options)


def test_md_columns_are_clinical_except_the_severity_score(read):
    text = f"{HEADER_2019},md_Smoking\na,0,2,HIGH,1,0\nb,1,5,LOW,1,1\n"
    labels = read(text)
    assert tuple(labels.clinical) == ("md_Relapse", "md_Smoking")
    assert "The default model uses them" in labels.notes[-1]
    assert tuple(read(text, targets=["md_relapse"]).clinical) == ("md_Smoking",)
    assert tuple(read(text, clinical=["MD smoking"]).clinical) == ("md_Smoking",)


def test_the_suggested_options_work_when_pasted(read):
    text = 'scan,Name,"Cavity, any",Sex,CRP,md_HIV,Remark\n' + "".join(
        f"s{n},Doe {n},{n % 2},{'MF'[n // 4]},{n}.5,{n % 2},seen by {n}\n" for n in range(8)
    )
    scans = [f"s{n}" for n in range(8)]
    with pytest.raises(UsageError) as stop:
        read(text, scans)
    _, targets, _, clinical = shlex.split(str(stop.value).partition("For example:")[2])
    labels = read(text, scans, targets=targets.split(","), clinical=clinical.split(","))
    assert (list(labels.targets), tuple(labels.clinical)) == (["Cavity, any"], ("md_HIV", "Sex", "CRP"))


def test_a_column_of_notes_is_not_suggested(read):
    with pytest.raises(UsageError, match=r"For example: --targets Cavity$"):
        read("scan,Cavity,Notes\na,yes,moved\nb,no,\nc,no,seen again\n")


def test_an_empty_cell_leaves_a_scan_out_of_that_label_alone(read):
    labels = read("scan,Cavity,Type\na,yes,1\nb,NA,2\nc,no,3\n007,yes,3\n", targets=["Cavity", "Type"])
    assert labels.counts() == ["Cavity: 1 'no', 2 'yes', 1 empty", "Type: 1 '1', 1 '2', 2 '3'"]


@pytest.mark.parametrize("heading", ["patient", "Patient ID", "SUBJECT"])
def test_a_patient_column_groups_scans(read, heading):
    assert list(read(f"scan,{heading},y\na,P,1\nb,P,0\nc,Q,0\n").patients) == ["P", "P", "Q"]


def test_a_mistyped_class_is_named_with_its_row(read):
    cells = ["HIGH", "LOW"] * 3 + ["HGIH"]
    labels = read("scan,y\n" + "".join(f"s{n},{cell}\n" for n, cell in enumerate(cells)), [f"s{n}" for n in range(7)])
    assert labels.notes[-1].endswith("mistyped: 'HGIH' (row 8).")


def test_whole_numbers_that_hardly_repeat_are_continuous(read):
    with pytest.raises(UsageError, match="continuous"):
        read("scan,Age\n" + "".join(f"s{n},{30 + n}\n" for n in range(8)), [f"s{n}" for n in range(8)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.csv", None, "Cannot read"),
        ("labels.csv", CLEAN.encode("utf-16"), "Save it as CSV UTF-8"),
        ("labels.xlsx", CLEAN.encode(), "not a readable Excel workbook"),
        ("labels.xls", b"", "Save it as .xlsx"),
    ],
)
def test_unreadable_files_are_explained(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_labels(tmp_path / name, SCANS)
