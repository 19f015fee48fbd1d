"""NRRD and MetaImage, as ITK, 3D Slicer and pynrrd write them, held to the same rules as NIfTI."""

import nrrd
import numpy as np
import pytest

from tbdask.anatomy.grid import LEFT
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tests.inputs.dicoms import find
from tests.inputs.faults import assert_fails, failures_among, flip_byte, peak_bytes
from tests.inputs.images import (
    ORIENTATIONS,
    assert_is_small,
    assert_lesion_in_place,
    chest,
    dice,
    in_file_order,
    marked_hu,
    rotation,
    small,
    stretched,
)
from tests.inputs.itk import assert_agrees_with_itk, itk_read, itk_save

EXTENSIONS = ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"
MOVED = "mask moved from another grid"


def edited(path, *changes):
    """With lines of its header replaced: each change is a line's start, and the new line."""
    lines = path.read_bytes().split(b"\n")
    for start, line in changes:
        at = next(at for at, old in enumerate(lines) if old.startswith(start.encode()))
        lines[at : at + 1] = [line.encode()] * bool(line)
    path.write_bytes(b"\n".join(lines))
    return path


def save_nrrd(path, voxels, affine, space="right-anterior-superior", **fields):
    """By pynrrd. A fourth axis comes first, as the layers of a Slicer segmentation do."""
    signs = [-1 if side in space.split("-") else 1 for side in ("left", "posterior", "inferior")]
    axes = [[np.nan] * 3] * (voxels.ndim - 3) + list(affine[:3, :3].T * signs)
    kinds = ["list"] * (voxels.ndim - 3) + ["domain"] * 3
    header = {"space": space, "space directions": np.array(axes), "space origin": affine[:3, 3] * signs, "kinds": kinds}
    nrrd.write(str(path), voxels, header | fields, compression_level=1)
    return path


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_any_orientation_spacing_and_type_reads_as_in_simpleitk(tmp_path, extension):
    rng = np.random.default_rng(EXTENSIONS.index(extension))
    for orientation in rng.choice(ORIENTATIONS, 12, replace=False):
        hu, affine = small(orientation=orientation)
        affine, hu = stretched(affine, rng), hu.astype(rng.choice(["i2", "i4", "i8", "f4", "f8"]))
        path = itk_save(tmp_path / f"{orientation}{extension}", hu, affine, compress=bool(rng.integers(2)))
        scan = read_scan(path)

        assert_agrees_with_itk(scan, itk_read(path))
        assert_lesion_in_place(scan, hu, affine)
        assert scan.flags == ()


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_scan(itk_save(tmp_path_factory.mktemp("scan") / "ct.mha", *in_file_order(chest().ct.voxels)))


@pytest.mark.parametrize(("seed", "extension"), list(enumerate(EXTENSIONS)))
def test_an_oblique_scan_and_its_mask_in_another_format_and_order(tmp_path, seed, extension):
    rng = np.random.default_rng(seed)
    turn = rotation(rng.uniform(-20, 20, 3))
    turn[:3, 3] = rng.uniform(-300, 300, 3)
    hu, affine = in_file_order(marked_hu(), rng.choice(ORIENTATIONS))
    scan = read_scan(itk_save(tmp_path / f"ct{extension}", hu, turn @ affine))
    assert_lesion_in_place(scan, hu, turn @ affine)

    lungs, affine = in_file_order(chest().lungs.clip(0, 1), rng.choice(ORIENTATIONS))
    sides, _ = read_mask(itk_save(tmp_path / f"mask{rng.choice(EXTENSIONS)}", lungs, turn @ affine), scan)
    assert np.mean(sides[scan.ct.voxels > 2000] == LEFT) > 0.95


@pytest.mark.parametrize(("seed", "extension"), list(enumerate(EXTENSIONS)))
def test_a_mask_of_any_orientation_and_resolution(tmp_path, scan, seed, extension):
    orientation = np.random.default_rng(seed).choice(ORIENTATIONS)
    swapped, affine = in_file_order((3 - chest().lungs) % 3, orientation)
    path = itk_save(tmp_path / f"mask{extension}", swapped, affine, compress=True)
    np.testing.assert_array_equal(read_mask(path, scan)[0], chest().lungs)
    lungs, flags = read_mask(itk_save(path, swapped[::2, ::2, ::2], affine * [2, 2, 2, 1]), scan)
    assert dice(lungs == LEFT, chest().lungs == LEFT) > 0.85
    assert flags[-1] == MOVED


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_mask_saved_from_a_bare_array_is_used_voxel_for_voxel(tmp_path, scan, extension):
    path = itk_save(tmp_path / f"mask{extension}", in_file_order(chest().lungs)[0], np.diag([-1.0, -1, 1, 1]))
    lungs, flags = read_mask(path, scan)
    np.testing.assert_array_equal(lungs, chest().lungs)
    assert flags == ("mask used voxel for voxel, ignoring its header",)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_scan_saved_from_a_bare_array_is_flagged(tmp_path, extension):
    path = itk_save(tmp_path / f"ct{extension}", small()[0], np.diag([-1.0, -1, 1, 1]))
    assert "identity affine" in " ".join(read_scan(path).flags)


@pytest.mark.parametrize("extension", EXTENSIONS[1:])
def test_repairs_are_those_of_nifti(tmp_path, extension):
    hu, affine = small()
    path = itk_save(tmp_path / f"ct{extension}", (hu + 1024).astype("u2"), np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine)
    assert_is_small(read_scan(path), "spacing read as metres", "values read as HU + 1024")
    assert_fails(itk_save(path, (hu // 16).astype("i1"), affine), "8-bit")


@pytest.mark.parametrize("extension", EXTENSIONS[1:])
def test_names_in_any_case_and_script(tmp_path, extension):
    path = itk_save(tmp_path / f"два слова 肺{extension}", *small())
    path.rename(path.with_suffix(extension.upper()))
    cohort = find(tmp_path)
    assert ([scan.id for scan in cohort.scans], cohort.notes) == (["два слова 肺"], ())
    assert_is_small(read_scan(cohort.scans[0].path))


@pytest.mark.parametrize("space", ["right-anterior-superior", "left-anterior-superior", "left-posterior-superior"])
def test_a_nrrd_counts_in_the_space_that_it_names(tmp_path, space):
    path = save_nrrd(tmp_path / "ct.nrrd", *small(orientation="PIR"), space)
    assert_is_small(read_scan(path))
    initials = "".join(word[0] for word in space.split("-")).upper()
    assert_is_small(read_scan(edited(path, ("space:", f"space: {initials}"))))


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2"])
@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nhdr"])
def test_nrrd_encodings_and_big_endian(tmp_path, name, encoding):
    hu, affine = small()
    assert_is_small(read_scan(save_nrrd(tmp_path / name, hu.astype(">i2"), affine, encoding=encoding)))


def test_a_nrrd_of_text_says_how_to_save_it(tmp_path):
    assert_fails(save_nrrd(tmp_path / "ct.nrrd", *small(), encoding="ascii"), "text.*raw or gzip")
    path = edited(itk_save(tmp_path / "ct.nhdr", *small()), ("encoding", "encoding: raw\nline skip: 1"))
    assert_fails(path, "text.*raw or gzip")


def test_a_nrrd_with_comments_keys_units_and_an_axis_of_one(tmp_path):
    hu, affine = small()
    fields = {"space units": ["m"] * 3, "DICOM_0008_103e": "Thorax: 2.5"}
    path = save_nrrd(tmp_path / "ct.nrrd", hu[None], np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine, **fields)
    scan = read_scan(edited(path, ("type", "# Größe\ntype: signed short int")))
    assert_is_small(scan, *scan.flags)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ct.nhdr", ("encoding", "encoding: raw\nbyte skip: 100")),
        ("ct.nhdr", ("encoding", "encoding: raw\nbyte skip: -1")),
        ("ct.mhd", ("NDims", "NDims = 3\nHeaderSize = 100")),
        ("ct.mhd", ("NDims", "NDims = 3\nHeaderSize = -1")),
    ],
    ids=str,
)
def test_a_header_written_on_windows_for_voxels_after_a_preamble(tmp_path, name, change):
    path = edited(itk_save(tmp_path / name, *small()), change)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "ct.raw").write_bytes(b"x" * 99 + b"\n" + (tmp_path / "ct.raw").read_bytes())
    assert_is_small(read_scan(path))


@pytest.mark.parametrize("key", ["BinaryDataByteOrderMSB", "ElementByteOrderMSB"])
def test_big_endian_metaimage(tmp_path, key):
    hu, affine = small()
    path = itk_save(tmp_path / "ct.mha", hu.byteswap(), affine)
    assert_is_small(read_scan(edited(path, ("BinaryDataByteOrderMSB", f"{key} = True"))))


@pytest.mark.parametrize(("origin", "directions"), [("Position", "Orientation"), ("Origin", "Rotation")])
def test_metaimages_other_words_for_origin_and_directions(tmp_path, origin, directions):
    path = itk_save(tmp_path / "ct.mhd", *small(orientation="AIL"))
    path.write_text(path.read_text().replace("Offset", origin).replace("TransformMatrix", directions))
    assert_is_small(read_scan(path))


WITHOUT_ORIENTATION = {
    "ct.nrrd": [("space:", ""), ("space origin", ""), ("space directions", "spacings: 1.5 1.75 2.5")],
    "ct.nhdr": [("space:", "space dimension: 3")],
    "ct.mha": [("TransformMatrix", ""), ("AnatomicalOrientation", "")],
}


@pytest.mark.parametrize("name", WITHOUT_ORIENTATION)
def test_a_missing_orientation_must_be_stated(tmp_path, name):
    path = edited(itk_save(tmp_path / name, *small(orientation="RPS")), *WITHOUT_ORIENTATION[name])
    assert_fails(path, "no orientation.*--orientation")
    scan = read_scan(path, orientation="RPS")
    np.testing.assert_array_equal(scan.ct.voxels, small(orientation="RAS")[0].T)
    assert scan.ct.grid.spacing_mm == (2.5, 1.75, 1.5)


def segments(*layers):
    """The keys by which Slicer describes segments, each given as (name, layer, value)."""
    return {
        f"Segment{index}_{key}": str(value)
        for index, segment in enumerate(layers)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
    }


def test_a_slicer_segmentation_cropped_to_its_segments(tmp_path, scan):
    lungs, affine = in_file_order(chest().lungs)
    start, stop = np.argwhere(lungs).min(axis=0), np.argwhere(lungs).max(axis=0) + 1
    affine[:, 3] = affine @ [*start, 1]
    keys = segments(("right lung", 0, 1), ("left lung", 0, 2))
    path = save_nrrd(tmp_path / "a.seg.nrrd", lungs[*map(slice, start, stop, strict=True)], affine, **keys)
    np.testing.assert_array_equal(read_mask(path, scan)[0], chest().lungs)


def test_a_slicer_segmentation_in_layers(tmp_path, scan):
    lungs, affine = in_file_order(chest().lungs)
    layers = np.stack([lungs == 2, lungs == 1, in_file_order(chest().lesion_labels)[0] * lungs > 0]).astype("u1")
    keys = segments(("left lung", 0, 1), ("right lung", 1, 1), ("lesion", 2, 1))
    path = save_nrrd(tmp_path / "a.seg.nrrd", layers, affine, "left-posterior-superior", **keys)
    np.testing.assert_array_equal(read_mask(path, scan)[0], chest().lungs)


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a_mask.nhdr", "a_lungs.mha", "A_SEG.MHD"])
def test_a_mask_beside_its_scan_is_matched_and_is_no_scan(tmp_path, name):
    itk_save(tmp_path / "a.nrrd", *small())
    (tmp_path / name).touch()
    assert [(scan.id, scan.mask) for scan in find(tmp_path, tmp_path).scans] == [("a", tmp_path / name)]
    assert [scan.id for scan in find(tmp_path).scans] == ["a"]


DAMAGE = {
    "empty": (False, lambda data: b"", "empty"),
    "web page": (False, lambda data: b"<html>" * 200, "not a"),
    "half a header": (False, lambda data: data[:120], "header|not a|damaged"),
    "truncated": (False, lambda data: data[:-1], "truncated"),
    "truncated stream": (True, lambda data: data[:-5000], "truncated"),
    "no checksum": (True, lambda data: data[:-4], "truncated"),
    "wrong checksum": (True, lambda data: flip_byte(data, len(data) - 3), "damaged"),
    "too long": (False, lambda data: data + bytes(50_000), "holds more"),
}


@pytest.mark.parametrize(("compress", "damage", "reason"), DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["ct.nrrd", "ct.mha"])
def test_a_damaged_file_fails(tmp_path, name, compress, damage, reason):
    path = itk_save(tmp_path / name, *small(), compress=compress)
    path.write_bytes(damage(path.read_bytes()))
    assert_fails(path, reason)


@pytest.mark.parametrize("name", ["ct.nhdr", "ct.mhd"])
def test_a_header_without_its_voxels_names_their_file(tmp_path, name):
    path = itk_save(tmp_path / name, *small())
    (tmp_path / "ct.raw").unlink()
    assert_fails(path, r"ct\.raw")


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("ct.nrrd", ("sizes", "sizes: 1300 1300 1300"), "over the limit"),
        ("ct.mha", ("DimSize", "DimSize = 1300 1300 1300"), "over the limit"),
        ("ct.nrrd", ("sizes", "sizes: 512 512 1001"), "2502.5 mm in all"),
        ("ct.mha", ("ElementSpacing", "ElementSpacing = 1 0 1"), "spacing of 1 × 0 × 1"),
        ("ct.nrrd", ("space directions", "space directions: (1,0,0) (0,0,0) (0,0,1)"), "spacing of 1 × 0 × 1"),
        ("ct.mha", ("NDims", "NDims = 3\nElementNumberOfChannels = 3"), "channel|more than one volume"),
        ("ct.mha", ("ElementType", "ElementType = MET_STRING"), "STRING"),
    ],
    ids=str,
)
def test_an_absurd_header_fails_before_memory_is_taken(tmp_path, name, change, reason):
    path = edited(itk_save(tmp_path / name, *small()), change)
    assert peak_bytes(lambda: assert_fails(path, reason)) < 2e6


def test_several_volumes_in_one_nrrd_fail(tmp_path):
    hu, affine = small()
    assert_fails(save_nrrd(tmp_path / "ct.nrrd", np.stack([hu, hu]), affine), "more than one volume")


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.mha"])
def test_random_damage_to_the_header_never_raises_anything_else(tmp_path, name):
    rng, path = np.random.default_rng(0), itk_save(tmp_path / name, *small())

    def damage(data):
        data[rng.integers(len(data) - small()[0].nbytes, size=2)] = rng.choice(list(b"09-. \n:=(,e\0\xff"), 2)

    assert 10 < failures_among(path, 60, damage) < 60
