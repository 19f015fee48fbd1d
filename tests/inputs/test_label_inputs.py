"""Clinical values, sites, tables for saved models, and topics."""

import numpy as np
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.errors import UsageError
from tbdask.inputs.labels.expected import Expected
from tbdask.inputs.labels.sides import topics
from tbdask.inputs.labels.table import read_labels

NAN = np.nan
MODEL = Expected({"Cavity": ("0", "1"), "Type": ("Focal", "miliary", "other")}, {"Age": True, "Sex": False})


@pytest.fixture
def read(tmp_path):
    """Columns are cells between bars. The rows are the scans s00, s01 and so on."""

    def read(columns, **options):
        cells = [text.split("|") for text in columns.values()]
        scans = [f"s{n:02}" for n in range(len(cells[0]))]
        rows = [["scan", *columns], *zip(scans, *cells, strict=True)]
        (tmp_path / "labels.csv").write_text("".join(";".join(row) + "\n" for row in rows))
        return read_labels(tmp_path / "labels.csv", [*scans, "unlisted"], **options)

    return read


@pytest.fixture
def clinical(read):
    def clinical(cells, heading="x"):
        target = "|".join("1" if n < 2 else "0" for n in range(cells.count("|") + 1))
        return read({"y": target, heading: cells}, targets=["y"], clinical=[heading]).clinical[heading]

    return clinical


def texts(column):
    return column.astype(object).fillna("").tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("41|3,5|−2.25|1e3", [41, 3.5, -2.25, 1000]),
        ("1,250|0,5|NA|n.d.|not done|-", [1.25, 0.5, NAN, NAN, NAN, NAN]),
        ("Yes|no|1|FALSE|?", [1, 0, 1, 0, NAN]),
        ("+|-|pos|Absent", [1, 0, 1, 0]),
        ("2001.5|1999.2|2010.1", [2001.5, 1999.2, 2010.1]),
        ("||", [NAN] * 3),
    ],
)
def test_numbers_as_they_are_typed(clinical, cells, expected):
    column = clinical(cells)
    assert column.dtype == np.float64
    np.testing.assert_array_equal(column, expected)


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("Sex", "M|female|Male|f|unknown", ["male", "female", "male", "female", ""]),
        ("x", "Ex-smoker|exsmoker|EX_SMOKER|Y|yes.|F", ["ex smoker"] * 3 + ["yes", "yes", "f"]),
        ("x", "A+|A-|a+", ["a+", "a-", "a+"]),
        ("x", "0|0.0|0|1+|1+|1+", ["0"] * 3 + ["1+"] * 3),
    ],
)
def test_a_category_has_one_spelling(clinical, heading, cells, expected):
    assert texts(clinical(cells, heading)) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("x", "30|41|45 y", r"'45 y' \(row 4\).*plain number"),
        ("x", "30|41|52|63|74|85" + "|>90" * 7, "'>90'"),
        ("x", "30|41|1e999", "'1e999'"),
        ("x", "950|1,200|80", "'1,200'.*decimals or thousands"),
        ("x", "Ann Roe|Bo Doe|Cy Poe|Di Low", "free text, names or ids"),
        ("x", "none|none|Roe was seen again after the second course of drugs", "free text"),
        ("x", "2024-01-31|2024-01-31|3.2.2024", "dates"),
        ("x", "20240131|20240131|20240203", "dates"),
        ("x", "|".join(str(4400123 + 17 * n) for n in range(6)), "holds ids"),
        ("x", "|".join(map(str, range(1, 21))), "holds ids"),
        ("Surname", "Roe|Roe|Doe", "personal details"),
        ("MD severity (1-5)", "1|2|4", "never used"),
    ],
)
def test_what_is_no_clinical_value_is_refused(clinical, heading, cells, message):
    with pytest.raises(UsageError, match=message) as refusal:
        clinical(cells, heading)
    assert "Roe" not in str(refusal.value)


def test_names_do_not_become_categories_by_repeating_with_their_patient(read):
    columns = {"patient": "1|1|2|2|3|3|4|4", "y": "0|1|0|1|0|1|0|1", "x": "Al|Al|Bo|Bo|Cy|Cy|Di|Di"}
    with pytest.raises(UsageError, match="free text, names"):
        read(columns, targets=["y"], clinical=["x"])


def test_every_scan_with_a_row_has_clinical_values(read):
    labels = read({"y": "1|0|", "md_Age": "30||52", "md_Severity.1": "1|4|5"}, targets=["y"])
    assert labels.clinical.dropna().to_dict() == {"md_Age": {"s00": 30, "s02": 52}}
    plain = read({"y": "1|0|"})
    assert (plain.clinical.shape, plain.sites) == ((3, 0), None)
    assert plain.clinical.index.equals(plain.targets.index)


@pytest.mark.parametrize("cells", ["1|1|0|0", "no|no|yes|yes", "bad|bad|good|good", "1|3|4|5"])
def test_a_copy_of_a_target_is_refused(read, cells):
    columns = {"SVR_Severity": "|".join(["HIGH|HIGH|LOW|LOW"] * 3), "md_x": "|".join([cells] * 3)}
    with pytest.raises(UsageError, match="'md_x' is the target 'SVR_Severity'"):
        read(columns)
    first, *_, last = cells.split("|")
    assert list(read(columns | {"md_x": columns["md_x"].replace(first, last, 1)}).clinical) == ["md_x"]


def test_a_site_has_one_spelling_and_no_other_role(read):
    labels = read({"y": "1|0|1|", "md_Site": "Site-1|site 01|Minsk|"}, site="MD site")
    assert texts(labels.sites) == ["Site-1", "Site-1", "Minsk", ""]
    assert (list(labels.targets), list(labels.clinical)) == (["y"], [])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"site": "A|a|B", "y": "1|0|"}, {}, "two sites or more.*only A"),
        ({"site": "A|?|B"}, {}, "no site in row 3"),
        ({"patient": "P1|Q|p-1"}, {}, r"patient P1 is in the sites A, B \(rows 2, 4\)"),
        ({"patient": "1|2|3"}, {"patients": {"s00": "P", "s01": "Q", "s02": "P"}}, "patient P is in the sites"),
        ({}, {"clinical": ["Site"]}, "cannot be the site, and also"),
        ({}, {"site": "scan"}, "names scans or patients"),
        ({}, {"site": "centre"}, "no column 'centre'.*--site"),
    ],
)
def test_faults_of_sites(read, columns, options, message):
    with pytest.raises(UsageError, match=message):
        read({"y": "1|0|1", "site": "A|A|B"} | columns, **{"site": "site"} | options)


def test_a_table_takes_the_names_and_classes_of_the_model(read):
    columns = {"TYPE": "MILIARY|focal|", "cavity": "yes|Present|1,0", "age": "30|41,5|", "SEX": "M|f|", "Note": "a|b|c"}
    labels = read(columns, expected=MODEL)
    assert labels.targets.apply(lambda column: column.cat.codes).to_dict("list") == {
        "Cavity": [1, 1, 1],
        "Type": [1, 0, -1],
    }
    assert {label: tuple(column.cat.categories) for label, column in labels.targets.items()} == MODEL.classes
    np.testing.assert_array_equal(labels.clinical["Age"], [30, 41.5, NAN])
    assert texts(labels.clinical["Sex"]) == ["male", "female", ""]
    assert list(read(columns, expected=MODEL, targets=["type"]).targets) == ["Type"]


@pytest.mark.parametrize(("given", "lacking"), [("Age", "Sex"), ("Sex", "Age")])
def test_clinical_values_alone_serve_a_saved_model(read, given, lacking):
    labels = read({given: "1|2", "Cavity": "|"}, expected=MODEL)
    assert labels.targets.shape == (2, 0)
    assert list(labels.patients.index) == list(labels.targets.index) == list(labels.clinical.index) == ["s00", "s01"]
    assert (labels.clinical.dtypes == np.float64).to_dict() == MODEL.clinical
    assert labels.clinical.count().to_dict() == {given: 2, lacking: 0}
    assert labels.notes[-1].endswith(f"missing for every scan: {lacking}.")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"Cavity": "1|2"}, {}, r"does not know: '2' \(row 3\). Write one of 0, 1"),
        ({"Type": "yes|focal"}, {}, r"'yes' \(row 2\)"),
        ({"Age": "old|young"}, {}, "'Age' must hold numbers"),
        ({"Other": "1|0"}, {}, "no column.*Cavity, Type, Age, Sex"),
        ({"Other": "1|0"}, {"targets": ["Other"]}, "does not predict Other.*Cavity, Type"),
        ({"Cavity": "1|0"}, {"targets": ["Type"]}, "no column 'Type'"),
    ],
)
def test_faults_against_a_saved_model(read, columns, options, message):
    with pytest.raises(UsageError, match=message):
        read(columns, expected=MODEL, **options)


@pytest.mark.parametrize(
    ("left", "right", "name"),
    [
        ("CavernsLeft", "CavernsRight", "Caverns"),
        ("CTR_LeftLungAffected", "CTR_RightLungAffected", "CTR_LungAffected"),
        ("cavity_L", "Cavity R", "cavity"),
        ("Cavity (left)", "Cavity (right)", "Cavity"),
        ("RIF_R_left_lung", "RIF_R_right_lung", "RIF_R_lung"),
        ("Left", "Right", "Lung"),
    ],
)
def test_a_pair_shares_its_topic(left, right, name):
    assert topics({right: ["0", "1"], left: ["no", "yes"]}) == [(name, RIGHT), (name, LEFT)]
    assert topics({right: ["0", "1"], left: ["0", "1", "2"]}) == [(right, RIGHT), (left, LEFT)]


def test_other_labels_keep_their_names():
    sides = {"PleurisyLeft": LEFT, "right lung": RIGHT, "LEFTLUNGSMALL": LEFT}
    sides |= dict.fromkeys(["RIF_R", "Upright", "Leftover", "LEFTOVERS", "Left or right", "MDR"], 0)
    assert topics(dict.fromkeys(sides, "01")) == list(sides.items())


def test_unrelated_labels_never_share_a_topic():
    found = topics(dict.fromkeys(["Caverns", "CavernsLeft", "CavernsRight", "LeftCaverns", "RightCaverns"], "01"))
    names = [name for name, _ in found]
    assert [names.index(name) for name in names] == [0, 1, 1, 3, 3]
