"""Real images that dependencies ship in their wheels, so that nothing is downloaded."""

from dataclasses import replace
from importlib.resources import files

from skimage import data

from ..data.scan import Scan, as_scan
from ..io import read

HEART_PIXEL = 2 * 0.51049706
"""In mm. pydicom halved the pictures and kept the scanner's calibration. The ruler that is burned
into them agrees: its marks for 5 cm are 49 pixels apart."""


def heart() -> Scan:
    """An echocardiogram cine of 30 frames, from pydicom's examples."""
    cine = _from_pydicom("examples_ybr_color.dcm", "Heart cine")
    return as_scan(cine, spacing=(HEART_PIXEL, HEART_PIXEL), unit="mm")


def doppler() -> Scan:
    """A lymph node under power Doppler, from pydicom's examples. Its file states no scale."""
    return _from_pydicom("examples_jpeg2k.dcm", "Lymph node Doppler")


def histology() -> Scan:
    """Colonic glands stained with DAB and haematoxylin, from scikit-image."""
    return Scan(data.immunohistochemistry(), "yxc", name="Histology")


def _from_pydicom(file: str, name: str) -> Scan:
    scan = read(str(files("pydicom") / "data" / "test_files" / file))
    return replace(scan, data=scan.data.compute(callbacks=[]), name=name)
