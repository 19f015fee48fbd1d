"""From folders and zips of DICOM to scans: which series, under which id, of which patient."""

import re
import shutil
import zipfile

import pytest
from pydicom import uid

from tbdask.errors import ScanError, TbdaskError, UsageError
from tbdask.inputs.scans import read_scan
from tests.inputs import dicoms
from tests.inputs.dicoms import UID_ROOT, find, leaks, read, series, write, zipped
from tests.inputs.faults import peak_bytes
from tests.inputs.images import assert_is_small, chest, save, small

PSEUDONYM = r"ct-[0-9a-z]+"


@pytest.fixture
def scans(tmp_path):
    return tmp_path / "scans"


def brief(step_mm=5, *, count=12, pixel_mm=1.5, orientation="LPS", **tags):
    """A series of few slices, from the middle of the chest."""
    hu, affine = small(orientation=orientation)
    start = (hu.shape[2] - count) // 2
    affine = affine * [pixel_mm / 1.5, pixel_mm / 1.5, step_mm / abs(affine[:, 2]).max(), 1]
    return series(hu[..., start : start + count], affine, **tags)


def ids(cohort):
    return [scan.id for scan in cohort.scans]


def listed(folder, text):
    (folder / "manifest.csv").write_text(text, encoding="utf-8")
    return folder / "manifest.csv"


DERIVED = ["DERIVED", "SECONDARY", "AXIAL"]
PREFERENCES = {  # The series to choose, and its rival: thinner, or else of a lower number
    "CT to PET": ({}, {"Modality": "PT", "SOPClassUID": uid.PositronEmissionTomographyImageStorage}),
    "axial to coronal": ({}, {"orientation": "LIP"}),
    "axial to sagittal": ({"ImageType": DERIVED}, {"orientation": "PIR"}),
    "original to derived": ({}, {"ImageType": DERIVED, "step_mm": 3, "count": 20}),
    "the chest to the abdomen": ({"BodyPartExamined": "CHEST"}, {"BodyPartExamined": "ABDOMEN", "count": 20}),
    "the thorax to the head": ({"SeriesDescription": "Thorax 5.0"}, {"SeriesDescription": "Head 5.0"}),
    "a wide field to a close-up": ({"pixel_mm": 7}, {"pixel_mm": 2.5, "step_mm": 3, "count": 20}),
    "the whole chest to a thin slab": ({}, {"step_mm": 1}),
    "the whole chest to three slices of lung": ({"count": 26}, {"count": 3, "SeriesDescription": "Lung, expiration"}),
    "a whole reformat to three original slices": ({"count": 26, "ImageType": DERIVED}, {"count": 3}),
    "thin slices, though a little shorter": ({"step_mm": 2.2, "count": 26}, {}),
}


@pytest.mark.parametrize(("better", "worse"), PREFERENCES.values(), ids=PREFERENCES)
def test_the_rule_prefers(scans, better, worse):
    write(scans / "a", brief(number=2, ConvolutionKernel="worse", **worse))
    write(scans / "b", brief(number=3, ConvolutionKernel="better", **better))
    assert ids(find(scans)) == ["b"]


def test_of_equals_the_lowest_number_is_chosen_and_named_even_within_one_folder(scans):
    for number in (10, 4):
        write(scans / "ct", brief(number=number, ConvolutionKernel=f"K{number}"), f"{{}}.{number}")
    (files,) = find(scans).scans
    scan = read_scan(files.path)
    assert scan.kernel == "K4"
    assert re.search(r"series 4\b", " ".join((*files.flags, *scan.flags)))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Series 2, in soft/, and series 3, in sharp/."""
    folder = tmp_path_factory.mktemp("study") / "study"
    for number, kernel in ((2, "soft"), (3, "sharp")):
        write(folder / kernel, brief(number=number, ConvolutionKernel=kernel))
    shutil.make_archive(folder, "zip", folder)
    return folder


@pytest.mark.parametrize(
    ("row", "kernel"),
    [
        ("study,", "soft"),
        ("study,3", "sharp"),
        (f"study,{UID_ROOT}.1.3", "sharp"),
        ("study/sharp,", "sharp"),
        ("study\\sharp\\,3", "sharp"),
        ("study.zip,3", "sharp"),
    ],
)
def test_a_manifest_chooses_otherwise(study, row, kernel):
    assert read(listed(study.parent, f"path,series\n{row}\n")).kernel == kernel


def test_a_manifest_may_take_two_series_of_one_study(study):
    cohort = find(listed(study.parent, "path,series\nstudy,2\nstudy,3\n"))
    assert sorted(read_scan(scan.path).kernel for scan in cohort.scans) == ["sharp", "soft"]
    assert len(set(ids(cohort))) == 2
    assert cohort.patients[ids(cohort)[0]] == cohort.patients[ids(cohort)[1]]


def test_a_series_that_is_not_there_is_named_with_those_that_are(study):
    with pytest.raises(TbdaskError, match=r"(?=.*\b7\b)(?=.*\b2\b)(?=.*\b3\b).*series"):
        read(listed(study.parent, "path,series\nstudy,7\n"))


def test_one_series_listed_twice_stops_the_run(study):
    with pytest.raises(UsageError, match="2, 3"):
        find(listed(study.parent, "path,series\nstudy,3\nstudy/sharp,\n"))


def test_a_manifests_names_outrank_the_tags(study):
    cohort = find(listed(study.parent, "path,scan,patient,timepoint\nstudy,first,P1,baseline\n"))
    assert (cohort.patients, cohort.timepoints) == ({"first": "P1"}, {"first": "baseline"})


def test_nested_studies_are_scans_of_their_patients_beside_other_formats(scans):
    write(scans / "p1" / "visit 1" / "se", brief(study=1))
    write(scans / "p1" / "visit 2" / "se", brief(study=2, StudyDate="20191121"))
    write(scans / "p2" / "se", brief(study=3, PatientID="MRN0011223", PatientName="Other^Placeholder"))
    save(scans / "p2" / "x.nii", *small())
    cohort = find(scans)

    assert ids(cohort) == ["p1_visit 1_se", "p1_visit 2_se", "p2_se", "x"]
    first, second, other = (cohort.patients[scan] for scan in ids(cohort)[:3])
    assert first == second != other
    assert re.fullmatch(r"patient-[0-9a-z]+", first)
    assert cohort.timepoints == {"p1_visit 1_se": "day 0", "p1_visit 2_se": "day 90"}


NOBODY = {"PatientID": "", "PatientName": "", "PatientBirthDate": ""}
SOMEBODY_ELSE = {"PatientName": "Other^Placeholder", "PatientBirthDate": "19900101"}
PEOPLE = {
    "an id of letters": ({"PatientID": "ABCDEF"}, {}, 1),
    "a name spelt in two ways": ({}, {"PatientName": "PLACEHOLDERSON^T"}, 1),
    "no id or name": (NOBODY, {}, 2),
    "an anonymiser's word": (NOBODY | {"PatientID": "Anonymous", "PatientName": "Anonymous"}, {}, 2),
    "one id for two people": ({"PatientID": "123"}, SOMEBODY_ELSE, 2),
}


@pytest.mark.parametrize(("both", "second", "patients"), PEOPLE.values(), ids=PEOPLE)
def test_whether_two_studies_are_of_one_patient(scans, both, second, patients):
    write(scans / "a", brief(count=4, **both))
    write(scans / "b", brief(count=4, study=2, StudyDate="20191121", **both | second))
    cohort = find(scans)
    assert len({cohort.patients.get(scan, scan) for scan in ids(cohort)}) == patients


@pytest.mark.parametrize(
    ("both", "second"),
    [
        (NOBODY | {"StudyInstanceUID": "", "SeriesInstanceUID": ""}, {"count": 6}),
        ({"PatientID": "Anonymous"}, SOMEBODY_ELSE | {"number": 3}),
    ],
)
def test_studies_stripped_of_their_identifiers_stay_apart(scans, both, second):
    write(scans / "a", brief(count=4, **both))
    write(scans / "b", brief(**{"count": 4} | both | second))
    assert ids(find(scans)) == ["a", "b"]


def test_a_series_with_a_uid_to_each_slice_is_a_scan_beside_the_others(scans):
    slices = brief(count=4)
    for one in slices:
        one.SeriesInstanceUID = one.SOPInstanceUID
    write(scans / "a", slices)
    write(scans / "b", brief(count=4, study=2))
    assert ids(find(scans)) == ["a", "b"]


def test_a_workstation_that_pads_the_name_makes_no_second_study(scans):
    write(scans / "a", brief(count=4))
    write(scans / "b", brief(count=4, number=3, PatientName="Placeholderson^Testina^^^"))
    assert ids(find(scans)) == ["a"]


def test_studies_that_share_a_folder_are_scans_of_their_own(scans):
    for study in (1, 2):
        write(scans / "all", brief(study=study, ConvolutionKernel=f"K{study}"), f"{{}}.{study}")
    cohort = find(scans)
    assert sorted(read_scan(scan.path).kernel for scan in cohort.scans) == ["K1", "K2"]
    assert len(set(ids(cohort))) == 2
    assert not leaks(" ".join(ids(cohort)))


def test_a_series_that_is_split_over_folders_or_copied_is_one_scan(scans):
    write(scans / "ct" / "disc 1", series()[:13])
    write(scans / "ct" / "disc 2", series()[13:])
    assert_is_small(read(scans))
    shutil.copytree(scans / "ct", scans / "ct copy")
    assert read(scans).source.shape == small()[0].shape


REVEALING = [
    "Placeholderson_Testina/ct",
    "PLACEHOLDERSON T/ct",
    "testinaplaceholderson",
    "site/MRN0099887/ct",
    "0099887",
    "case 19310517",
    "2019-08-23 chest",
    "23.08.2019",
    "8-23-2019",
    "23 Aug 2019",
    "17.5.1931",
    "ACC0077665",
    "Chest - STUDY0044332",
    f"{UID_ROOT}.1/ct",
    f"ct/{UID_ROOT}.1.2",
]


@pytest.mark.parametrize("path", REVEALING)
def test_a_path_that_tells_who_or_when_gives_a_pseudonym(scans, path):
    write(scans / path, brief(count=4))
    cohort = find(scans)
    assert re.fullmatch(PSEUDONYM, cohort.scans[0].id)
    assert not leaks(repr((cohort.notes, cohort.patients, cohort.scans[0].name, cohort.scans[0].flags)))


@pytest.mark.parametrize(
    ("name", "character_set", "path"),
    [
        ("Образцова^Тестина", "ISO_IR 144", "ОБРАЗЦОВА 2"),
        ("Образцова".encode("cp1251"), None, "Образцова"),
        ("Obraztsova", None, "Образцова"),
        ("测试^名", "GB18030", "测试名"),
        ("Exämple^Zoë", "ISO_IR 100", "Example Zoe"),
    ],
)
def test_names_are_known_in_any_script(scans, name, character_set, path):
    write(scans / path, brief(count=4, PatientName=name, SpecificCharacterSet=character_set))
    assert re.fullmatch(PSEUDONYM, *ids(find(scans)))


def test_the_date_of_the_patients_other_study_is_as_private(scans):
    write(scans / "20190823" / "new", brief(count=4))
    write(scans / "20190823" / "prior", brief(count=4, study=2, StudyDate="20180101"))
    assert not leaks(" ".join(ids(find(scans))))


def test_a_converted_copy_named_after_the_patient_is_as_private(scans):
    save(write(scans / "ct", brief(count=4)) / "Placeholderson_20190823.nii", *small())
    assert not leaks(" ".join(ids(find(scans))))


def test_messages_use_the_manifests_id(scans):
    write(scans / "nickname", brief(count=4, Modality="MR"))
    with pytest.raises(ScanError, match=r"^P1\b"):
        read(listed(scans, "path,scan\nnickname,P1\n"))


def test_the_name_of_the_given_folder_or_zip_is_as_private(tmp_path):
    folder = write(tmp_path / "Placeholderson", brief())
    assert re.fullmatch(PSEUDONYM, *ids(find(folder)))
    assert re.fullmatch(PSEUDONYM, *ids(find(zipped(folder))))


def test_de_identified_data_keeps_its_folders_names(scans):
    write(scans / "CASE-0001" / "ct", brief(PatientID="CASE-0001", PatientIdentityRemoved="YES"))
    assert ids(find(scans)) == ["CASE-0001_ct"]


def test_notes_on_what_is_left_out_keep_the_secret(scans, tmp_path):
    write(scans / "Placeholderson" / "ct", brief())
    write(scans / "Placeholderson" / "other", brief(number=3, SeriesDescription="Testina follow-up"))
    write(scans / "Placeholderson" / "dose", [dicoms.dose_report(study=2)], f"{UID_ROOT}.2.dcm")
    (scans / "Placeholderson" / "Testina.rar").touch()
    (scans / "Placeholderson" / "Testina.dcm").write_text("damaged")
    write(scans / "a", brief(study=3))
    (tmp_path / "masks").mkdir()
    for name in ("a.nii", "Placeholderson_old.nii"):
        (tmp_path / "masks" / name).touch()
    cohort = find(scans, tmp_path / "masks")
    assert cohort.notes
    assert not leaks(repr((cohort.notes, [scan.flags for scan in cohort.scans])))


@pytest.mark.parametrize("name", ["p1_ct.nii", "p1_ct_mask.nrrd", "p1/ct_seg.mha"])
def test_a_mask_is_named_after_the_folder(scans, tmp_path, name):
    write(scans / "p1" / "ct", brief())
    (mask := tmp_path / "masks" / name).parent.mkdir(parents=True)
    mask.touch()
    assert find(scans, tmp_path / "masks").scans[0].mask == mask


def test_a_mask_named_after_the_patient_finds_its_pseudonymous_scan(scans, tmp_path):
    write(scans / "Placeholderson", brief())
    (tmp_path / "masks").mkdir()
    mask = save(tmp_path / "masks" / "Placeholderson_mask.nii", *small(chest().lungs))
    assert find(scans, tmp_path / "masks").scans[0].mask == mask


def test_a_zip_is_read_as_its_folder(scans):
    write(scans / "p1" / "DICOM" / "ST0" / "SE0", series())
    write(scans / "p1" / "DICOM" / "ST0" / "SE1", [dicoms.scout(number=1)])
    dicoms.write_dicomdir(scans / "p1")
    archive = zipped(scans / "p1")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/p1/DICOM/ST0/SE0/._IM0000", bytes(300))
    assert ids(find(scans)) == ["p1_DICOM_ST0_SE0"]
    assert_is_small(read(archive.rename(scans / "P1.ZIP")))


def test_a_zip_may_hold_several_patients(scans):
    for study in (1, 2):
        write(scans / f"p{study}", brief(study=study, PatientID=f"MRN00{study}"))
    cohort = find(zipped(scans))
    assert [scan[-2:] for scan in ids(cohort)] == ["p1", "p2"]
    assert len(set(cohort.patients.values())) == 2


def test_a_zip_is_never_unpacked_whatever_its_members_are_called(scans, tmp_path):
    files = write(tmp_path / "files", series())
    scans.mkdir()
    with zipfile.ZipFile(scans / "a.zip", "w") as archive:
        for path in files.iterdir():
            archive.writestr(f"ct\\se\\{path.name}", path.read_bytes())
        archive.writestr("../outside", b"text")
    before = set(tmp_path.rglob("*"))
    assert_is_small(read(scans))
    assert set(tmp_path.rglob("*")) == before
    assert not re.search(r"[/\\]", *ids(find(scans)))


def refusal(scans):
    """What is said about a folder's one archive, be it when scans are looked for or when they are read."""
    with pytest.raises(TbdaskError) as failure:
        read(scans)
    return str(failure.value)


def test_a_truncated_zip_fails_alone(scans):
    archive = zipped(write(scans / "a", brief()))
    archive.write_bytes(archive.read_bytes()[:-500])
    assert "not a whole zip" in refusal(scans)
    write(scans / "b", brief(study=2))
    assert "b" in ids(find(scans))


def test_a_zip_packed_by_an_unknown_method_is_a_scan_that_fails(scans):
    archive = zipped(write(scans / "a", brief(count=4)))
    deflate64 = re.sub(rb"(PK\x01\x02.{6})\x08", b"\\1\x09", archive.read_bytes(), flags=re.DOTALL)
    archive.write_bytes(deflate64)
    assert len(find(scans).scans) == 1
    assert "unpack" in refusal(scans).lower()


@pytest.mark.parametrize("member", ["x.nii.gz", "study.zip"])
def test_a_zip_of_images_or_zips_beside_a_scan_is_not_passed_over_in_silence(scans, member):
    write(scans / "a", brief(count=4))
    with zipfile.ZipFile(scans / "b.zip", "w") as archive:
        archive.writestr(member, b"...")
    cohort = find(scans)
    assert len(cohort.scans) == 2 or "unpack" in " ".join(cohort.notes)


def test_a_wrong_byte_in_a_zip_fails_its_scan(scans, tmp_path):
    scans.mkdir()
    with zipfile.ZipFile(scans / "a.zip", "w") as archive:
        for path in sorted(write(tmp_path / "files", series()).iterdir()):
            archive.write(path, path.name)
    data = bytearray((scans / "a.zip").read_bytes())
    data[archive.getinfo("IM0011").header_offset - 100] ^= 1
    (scans / "a.zip").write_bytes(data)
    with pytest.raises(ScanError, match=r"CRC|damaged"):
        read(scans)


def test_a_zip_with_a_password_says_so(scans):
    archive = zipped(write(scans / "a", brief()))
    locked = re.sub(rb"(PK\x01\x02....)\x00", b"\\1\x01", archive.read_bytes(), flags=re.DOTALL)
    archive.write_bytes(locked)
    assert re.search("password|encrypted", refusal(scans))


def test_a_zip_that_expands_beyond_reason_is_refused_before_memory_is_taken(scans):
    archive = zipped(write(scans / "a", brief(count=12)))
    four_gb = (2**32 - 2).to_bytes(4, "little")
    archive.write_bytes(
        re.sub(rb"(PK\x01\x02.{20})....", lambda found: found[1] + four_gb, archive.read_bytes(), flags=re.DOTALL)
    )
    assert peak_bytes(lambda: refusal(scans)) < 20e6
    assert "limit" in refusal(scans)


def test_a_large_member_that_is_no_image_is_not_expanded(scans):
    archive = zipped(write(scans / "a", series()))
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("a/VIEWER", b"MZ" + bytes(30_000_000))
    assert peak_bytes(lambda: assert_is_small(read(scans))) < 15e6
