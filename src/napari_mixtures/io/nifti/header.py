"""A NIfTI file's header, as it is stored and as nibabel mends it."""

import gzip
import logging
from pathlib import Path
from typing import Any

import nibabel

SURFACE_INTENTS = range(3000, 3100)
"""Those of CIFTI."""


def stored_header(path: Path) -> Any:
    """The header and its extensions, without the repairs that `nibabel.load` would make."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        try:
            start = file.read(nibabel.Nifti2Header.sizeof_hdr)
            for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
                if kind.may_contain_header(start):
                    file.seek(0)
                    return kind.from_fileobj(file, check=False)
        except (EOFError, gzip.BadGzipFile):
            pass
    raise ValueError("it is not a NIfTI file, or it ends within its header")


def repaired_header(stored: Any) -> Any:
    """A copy with usable sizes and codes."""
    if int(stored["intent_code"]) in SURFACE_INTENTS:
        raise ValueError("it holds surface data, not an image")
    header = stored.copy()
    header["vox_offset"] = max(header["vox_offset"], header.single_vox_offset)  # as NIfTI-1 says
    header.check_fix(logging.Logger(__name__, logging.CRITICAL))
    return header
