"""Which module reads which path."""

import os
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

from ..data.scan import MAY_SHOW_TEXT, READ_FROM, Scan
from .lazy_files import Item, ReadError, reading

FORMATS = {
    "dicom": (".dcm", ".dicom", ".ima"),
    "tiff": (".ome.tif", ".ome.tiff", ".tif", ".tiff", ".btf"),
    "ome_zarr": (".ome.zarr", ".zarr"),
    "nifti": (".nii", ".nii.gz"),
    "picture": (".png", ".jpg", ".jpeg", ".bmp"),
    "npy": (".npy",),
    "matlab": (".mat",),
    "metaimage": (".mha", ".mhd"),
    "nrrd": (".nrrd", ".nhdr"),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "svs": (".svs",),
    "ultrasonix": (".rf",),
    "zeiss": (".czi",),
    "leica": (".lif",),
    "nikon": (".nd2",),
    "video": (".avi", ".mp4", ".mov"),
}
"""Each format's file endings, longest first."""
READERS = {
    "dicom": "dicom.reader",
    "tiff": "tiff.reader",
    "svs": "tiff.reader",
    "ome_zarr": "zarr.reader",
    "nifti": "nifti.reader",
    **{name: f"itk.{name}" for name in ("metaimage", "nrrd")},
    **{name: f"vendors.{name}" for name in ("ultrasonix", "zeiss", "leica", "nikon")},
}
"""The module with a format's `read(path, item)`, where it is not named after the format."""

EXTRA = ("zeiss", "leica", "nikon", "video")
"""The modules whose libraries come with the `formats` extra."""
DETACHED = ("metaimage", "nrrd")
"""The modules whose headers may name other files. Each has a `files_of(path)`."""

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


def read(path: str | os.PathLike[str], *, item: Item = None) -> Scan:
    """Open an image file, a Zarr folder, or a folder of DICOM or numbered slices as a lazy scan.

    Parameters
    ----------
    path : str or path-like
        Its ending gives the format. CZI, LIF, ND2 and video need the ``formats`` extra.
    item : int or str, optional
        Chooses within a file that holds more than one image: a scene, or a series of a TIFF file
        or a folder, by number; an array of a .mat, HDF5 or Zarr file by name; or the "indices" or
        "colours" of a palette picture.

    Returns
    -------
    Scan
        With the file's axes, scale and channel names. Its `data` is a dask array.

    Raises
    ------
    ReadError
        If the file cannot be read, either here or when the damaged chunk is computed.
    """
    with reading(path):
        path = absolute(path)
        scan = _reader_for(path).read(path, item)
        notes = {**scan.metadata, READ_FROM: str(path)}
        if _format(path) in ("dicom", "video") and not is_stack(path):
            notes[MAY_SHOW_TEXT] = True
        return replace(scan, name=split_name(path)[0], metadata=notes)


def list_items(path: str | os.PathLike[str]) -> list[Item]:
    """List the `item` values with which `read` opens each separate image of a file or folder.

    Only headers are read, except in .mat files before version 7.3, which load whole. Thumbnails,
    photographs of a slide's label and pyramid levels are not listed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    list of int, str or None
        ``[None]`` if there is one image. Otherwise the numbers of the scenes or series, or the
        names of the arrays or of a plate's fields. `read` may still refuse an item, such as an
        unmerged tile scan. In a TIFF, None stands for pages that were appended to form one stack.

    Raises
    ------
    ReadError
        If the headers cannot be read.
    """
    with reading(path):
        path = absolute(path)
        reader = _reader_for(path)
        items = reader.list_items(path) if hasattr(reader, "list_items") else []
        return items if len(items) > 1 else [None]


def can_read(path: str | os.PathLike[str]) -> bool:
    """Whether `path` looks like one scan that `read` opens; it may still prove damaged.

    A folder counts if it is a Zarr image or holds DICOM slices and no other image, but not if it is
    a collection of separate images, as numbered ones may be: see `is_stack`. Hidden files, such as
    the `._` files that macOS leaves, never count.
    """
    path = absolute(path)
    try:
        if path.name.startswith(".") or not (path.is_file() or path.is_dir()):
            return False
        module = _format(path)
        if module == "dicom" and path.is_dir():
            if any(map(_is_other_image, path.iterdir())):
                return False
            files = dicom_files(path)
            return bool(files) and reader_of("dicom").are_slices(files)
    except OSError:
        return False
    return module is not None


def is_stack(path: Path) -> bool:
    """Whether this is a folder that `read` takes for numbered slices, having no DICOM in it."""
    if not path.is_dir() or _format(path) != "dicom" or dicom_files(path):
        return False
    return bool(reader_of("slice_names").numbered_files(path))


def is_dicom_folder(folder: Path) -> bool:
    """Whether a folder holds DICOM files and no other image, though they may form no one scan."""
    if any(map(_is_other_image, folder.iterdir())):
        return False
    return not is_zarr(folder) and bool(dicom_files(folder))


def files_of(path: Path) -> list[Path]:
    """The files that a scan at this path may be read from."""
    if is_stack(path):
        return sorted(chain(*reader_of("slice_names").numbered_files(path).values()))
    if path.is_dir():
        return sorted(path.rglob("*")) if is_zarr(path) else dicom_files(path)
    if (module := split_name(path)[1]) in DETACHED:
        with suppress(ReadError), reading(path):  # Reading it fails too, and says why.
            return list(dict.fromkeys([path, *reader_of(module).files_of(path)]))
    return [path]


def is_zarr(folder: Path) -> bool:
    """Whether a folder has the metadata of a Zarr array or group."""
    return any((folder / name).is_file() for name in ZARR_METADATA)


def dicom_files(folder: Path) -> list[Path]:
    """The DICOM files directly inside a folder."""
    files = (path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    return sorted(path for path in files if _format(path) == "dicom")


def absolute(path: str | os.PathLike[str]) -> Path:
    """A path that means the same in a worker process. Links keep their own name."""
    path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on "~name")
    return path.resolve() if path.name == ".." else path


def split_name(path: Path) -> tuple[str, str | None]:
    """The name without its ending, and the key of `FORMATS` for that ending or None."""
    for module, endings in FORMATS.items():
        for ending in endings:
            if path.name.lower().endswith(ending):
                return path.name[: -len(ending)], module
    return path.name, None


def reader_of(module: str) -> ModuleType:
    """Import the module that reads a format, or raise ValueError if its extra is missing."""
    try:
        return import_module(f".{READERS.get(module, module)}", __package__)
    except ImportError as error:
        if module not in EXTRA:
            raise
        raise ValueError(
            f'its format needs the formats extra: pip install "napari-mixtures[formats]" ({error})'
        ) from error


def _reader_for(path: Path) -> ModuleType:
    """The module that reads this path. Raises ValueError if there is none."""
    if not path.exists():
        raise ValueError("there is no such file or folder")
    if path.is_file() and not path.stat().st_size:
        raise ValueError("the file is empty")
    module = _format(path)
    if module is None:
        known = ", ".join(ending for endings in FORMATS.values() for ending in endings)
        raise ValueError(f"it is not DICOM, and its name ends in none of {known}")
    return reader_of("slices" if is_stack(path) else module)


def _is_other_image(path: Path) -> bool:
    """Whether a member of a folder is something that `read` opens, other than DICOM."""
    if path.name.startswith("."):
        return False
    return is_zarr(path) if path.is_dir() else split_name(path)[1] not in (None, "dicom")


def _format(path: Path) -> str | None:
    """The key of `FORMATS` for a path, or None. A folder that is not Zarr counts as DICOM."""
    module = split_name(path)[1]
    if path.is_dir():
        return "ome_zarr" if module == "ome_zarr" or is_zarr(path) else "dicom"
    if module is None and path.is_file() and path.name.upper() != "DICOMDIR":
        with path.open("rb") as file:  # scanners name their files as they please
            return "dicom" if file.read(132)[128:] == b"DICM" else None
    return module
