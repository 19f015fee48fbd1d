"""DICOM as scanners and archives write it, built on pydicom. Every name, date and number in it is a placeholder."""

import shutil
from pathlib import Path

import gdcm
import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.dataset import FileMetaDataset

from tbdask.inputs.cohort import find_scans
from tbdask.inputs.scans import read_scan
from tests.inputs.images import small
from tests.inputs.itk import SWAP_LPS_RAS

UID_ROOT = "2.25.987654321098765432109876543210"
PERSONAL = {
    "PatientName": "Placeholderson^Testina",
    "PatientID": "MRN0099887",
    "OtherPatientIDs": "OTHER0066554",
    "PatientBirthDate": "19310517",
    "PatientAddress": "1 Exampleville Road",
    "StudyDate": "20190823",
    "AccessionNumber": "ACC0077665",
    "StudyID": "STUDY0044332",
    "InstitutionName": "Nowhereshire Infirmary",
    "ReferringPhysicianName": "Dummydoctor^Sample",
    "StationName": "STATION0022110",
}
PLANTED = (
    *("Placeholderson", "Testina", "0099887", "0066554", "19310517", "1931-05-17", "Exampleville", "20190823"),
    *("2019-08-23", "0077665", "0044332", "Nowhereshire", "Dummydoctor", "0022110", "987654321098765"),
)
COMPRESSIONS = {
    "JPEG Lossless": uid.JPEGLosslessSV1,
    "JPEG 2000": uid.JPEG2000Lossless,
    "JPEG-LS": uid.JPEGLSLossless,
    "RLE": uid.RLELossless,
}


def dataset(**tags):
    """A tag that is None is left out."""
    result = Dataset()
    result.update({keyword: value for keyword, value in tags.items() if value is not None})
    return result


def instance(sop_class, modality, *, study=1, number=2, index=1, **tags):
    """Object `index` of series `number` in `study`."""
    identity = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": sop_class,
        "Modality": modality,
        "StudyInstanceUID": f"{UID_ROOT}.{study}",
        "SeriesInstanceUID": f"{UID_ROOT}.{study}.{number}",
        "SOPInstanceUID": f"{UID_ROOT}.{study}.{number}.{index}",
        "SeriesNumber": number,
        "InstanceNumber": index,
    }
    return dataset(**identity | PERSONAL | tags)


def pixels(stored):
    """The tags of an array indexed [row, column]."""
    return {
        "Rows": stored.shape[0],
        "Columns": stored.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * stored.itemsize,
        "BitsStored": 8 * stored.itemsize,
        "HighBit": 8 * stored.itemsize - 1,
        "PixelRepresentation": int(stored.dtype.kind == "i"),
        "PixelData": stored.tobytes(),
    }


def decimals(values, places=6):
    return [f"{value:.{places}f}" for value in values]


def series(hu=None, affine=None, *, slope=1, intercept=-1024, dtype="u2", **tags):
    """One dataset for each k of `hu[i, j, k]`, by default of the small chest. The scaling may be given by slice."""
    hu, affine = small()[0] if hu is None else hu, small()[1] if affine is None else affine
    lps = SWAP_LPS_RAS @ affine
    spacing_mm = np.linalg.norm(lps[:3, :3], axis=0)
    slopes, intercepts = (np.broadcast_to(value, hu.shape[2]) for value in (slope, intercept))
    stored = np.rint((hu - intercepts) / slopes).astype(int).astype(dtype)
    shared = {
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Manufacturer": "ACME",
        "ConvolutionKernel": "B30f",
        "PatientPosition": "HFS",
        "SliceThickness": f"{spacing_mm[2]:.3f}",
        "PixelSpacing": decimals(spacing_mm[1::-1]),  # between rows, then between columns
        "ImageOrientationPatient": decimals((lps[:3, :2] / spacing_mm[:2]).T.ravel(), 8),
    }

    def own(k):
        return pixels(stored[..., k].T) | {
            "index": k + 1,
            "ImagePositionPatient": decimals(lps[:3] @ [0, 0, k, 1]),
            "RescaleSlope": f"{slopes[k]:g}",
            "RescaleIntercept": f"{intercepts[k]:g}",
        }

    return [instance(uid.CTImageStorage, "CT", **shared | own(k) | tags) for k in range(hu.shape[2])]


def enhanced(slices, **tags):
    """The slices as the frames of one Enhanced CT object. What all frames have in common is said once."""
    groups = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
        "CTReconstructionSequence": ("ConvolutionKernel",),
    }
    result, shared, frames = Dataset(), Dataset(), [Dataset() for _ in slices]
    result.update(slices[0])
    for group, keywords in groups.items():
        items = [dataset(**{keyword: one.get(keyword) for keyword in keywords}) for one in slices]
        for holder, item in zip([shared] if all(item == items[0] for item in items) else frames, items, strict=False):
            setattr(holder, group, [item])
        for keyword in keywords:
            delattr(result, keyword)
    result.update(
        dataset(
            SOPClassUID=uid.EnhancedCTImageStorage,
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            NumberOfFrames=len(slices),
            SharedFunctionalGroupsSequence=[shared],
            PerFrameFunctionalGroupsSequence=frames,
            PixelData=b"".join(one.PixelData for one in slices),
        )
    )
    result.update(dataset(**tags))
    return result


def scout(**tags):
    """A view from the front, of the same size as the slices."""
    hu, affine = small()
    front = affine[:, [0, 2, 1, 3]]
    return series(hu[..., 9:10], front, **{"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "index": 901} | tags)[0]


def dose_screen(**tags):
    picture = pixels(np.zeros((64, 64), np.uint16)) | {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}
    return instance(uid.SecondaryCaptureImageStorage, "CT", index=902, **picture | tags)


def dose_report(**tags):
    return instance(uid.XRayRadiationDoseSRStorage, "SR", index=903, **tags)


def structure_set(**tags):
    return instance(uid.RTStructureSetStorage, "RTSTRUCT", index=904, **tags)


def write_dicomdir(folder):
    record = dataset(DirectoryRecordType="PATIENT", PatientName=PERSONAL["PatientName"])
    index = dataset(FileSetID="EXPORT", DirectoryRecordSequence=[record])
    _save(folder / "DICOMDIR", index, uid.MediaStorageDirectoryStorage, f"{UID_ROOT}.0", uid.ExplicitVRLittleEndian)


def write(folder, datasets, name="IM{:04}", syntax=uid.ExplicitVRLittleEndian):
    """Each file is named by its place in the list. Without a `syntax`, it has neither preamble nor file header."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, one in enumerate(datasets):
        path = folder / name.format(index)
        if syntax is None:
            dcmwrite(path, one, implicit_vr=True, little_endian=True)
        elif syntax.is_compressed:
            _save(path, one, one.SOPClassUID, one.SOPInstanceUID, uid.ExplicitVRLittleEndian)
            _compress(path, syntax)
        else:
            _save(path, one, one.SOPClassUID, one.SOPInstanceUID, syntax)
    return folder


def _save(path, one, sop_class, sop_instance, syntax):
    one.file_meta = FileMetaDataset(
        dataset(MediaStorageSOPClassUID=sop_class, MediaStorageSOPInstanceUID=sop_instance, TransferSyntaxUID=syntax)
    )
    dcmwrite(path, one, enforce_file_format=True)


def _compress(path, syntax):
    """Only the pixels go through GDCM, whose own writer would rewrite the geometry."""
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    original = dcmread(path)
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    original["PixelData"] = dcmread(path)["PixelData"]
    original.file_meta.TransferSyntaxUID = syntax
    original.save_as(path)


def zipped(folder):
    """Replaces the folder with a zip of it."""
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    shutil.rmtree(folder)
    return Path(archive)


def find(scans, masks=None, known=None):
    return find_scans(scans, masks, known=known or {}, holds=lambda *_: False, ignore=None)


def read(scans):
    """The one scan that is there."""
    (files,) = find(scans).scans
    return read_scan(files.path)


def leaks(text):
    """What was planted and shows in the text, in any letter case."""
    return [word for word in PLANTED if word.lower() in text.lower()]
