"""Small DICOM files, written with pydicom."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset

SHIPPED = Path(pydicom.__file__).parent / "data" / "test_files"
AXIAL = [1, 0, 0, 0, 1, 0]


def dataset(**fields):
    header = Dataset()
    header.update(fields)
    return header


def save(path, pixels, kind="MONOCHROME2", bits=None, syntax=None, **fields):
    header = dataset(SOPClassUID=pydicom.uid.MRImageStorage, SeriesInstanceUID="1.2.3")
    header.set_pixel_data(pixels, kind, bits or 8 * pixels.itemsize)
    header.update({"PatientName": "Secret^Name", "PatientID": "SecretID", **fields})
    header.file_meta.TransferSyntaxUID = syntax or pydicom.uid.ExplicitVRLittleEndian
    header.save_as(path, enforce_file_format=True)
    return path


def save_slices(folder, depths, prefix="IM", **fields):
    """Slices whose pixels hold their place in `depths`."""
    fields = {"ImageOrientationPatient": AXIAL, "PixelSpacing": [0.5, 0.25], **fields}
    for i, depth in enumerate(depths):
        pixels = np.full((4, 6), i, np.uint16)
        place = {"ImagePositionPatient": [10, 20, depth], "InstanceNumber": i}
        save(folder / f"{prefix}{i}", pixels, **place, **fields)


def numbered(count, shape=(4, 6)):
    """Frames whose pixels hold their index."""
    return np.arange(count, dtype=np.uint16)[:, None, None] * np.ones(shape, np.uint16)


def groups(**macros):
    """One item of functional groups, from each macro's name and fields."""
    return dataset(**{f"{name}Sequence": [dataset(**fields)] for name, fields in macros.items()})


def at(depth, **macros):
    return groups(PlanePosition={"ImagePositionPatient": [10, 20, depth]}, **macros)


def save_enhanced(path, each, pixels=None, shared=None, **fields):
    """A file with a frame for each item of functional groups in `each`."""
    shared = shared or groups(
        PixelMeasures={"PixelSpacing": [0.5, 0.25], "SliceThickness": 7},
        PlaneOrientation={"ImageOrientationPatient": AXIAL},
    )
    fields = {"SOPClassUID": pydicom.uid.EnhancedMRImageStorage, **fields}
    fields |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": each}
    return save(path, numbered(len(each)) if pixels is None else pixels, **fields)


def save_each(folder, each, **common):
    """A file for each dict of fields, whose pixels hold its index. `z` gives it a position."""
    for i, file_fields in enumerate(each):
        fields = {"PixelSpacing": [0.5, 0.25], "InstanceNumber": i + 1, **common, **file_fields}
        if "z" in fields:
            place = {"ImagePositionPatient": [10, 20, fields.pop("z")]}
            fields = {"ImageOrientationPatient": AXIAL, **place, **fields}
        save(folder / f"IM{i}", np.full(fields.pop("shape", (4, 6)), i, np.uint16), **fields)
    return folder


def region(cm, box=(0, 0, 5, 3), form=1):
    """An ultrasound region with square pixels. `box` is left, top, right and bottom."""
    corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
    return dataset(
        RegionSpatialFormat=form,
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=cm,
        PhysicalDeltaY=cm,
        **{f"RegionLocation{name}": value for name, value in zip(corners, box, strict=True)},
    )


def order(scan):
    """The first pixel of each plane."""
    return np.asarray(scan.data[..., 0, 0]).tolist()
