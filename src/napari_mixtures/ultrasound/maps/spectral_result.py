"""What `spectral_maps` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ...data.result import Layout
from ...data.scan import Array, Scan
from ...engine.tiles import NamedArray
from .intervals import Estimand
from .result import Quantity, UltrasoundMaps

CELL_SIDE = 1.5
"""In correlation lengths: the side of the cells whose scatter gives a confidence interval. It is
small because a region holds few independent spectra.
"""


@dataclass(frozen=True, eq=False)
class SpectralMaps(UltrasoundMaps):
    """Maps of local RF spectra, on the pixels of `scan`, which is the RF's B-mode image.

    Each of the `maps` is also an attribute. `stack` holds all five, along its first axis. `lengths`
    are the pixels along z, y and x that make one independent spectrum, and `span` those that make
    one independent estimate of attenuation.
    """

    stack: Array = field(repr=False)
    lengths: tuple[float, float, float] = field(repr=False)
    span: tuple[float, float, float] = field(repr=False)

    QUANTITIES: ClassVar[Mapping[str, Quantity]] = {
        "spectral_slope": Quantity(
            "Spectral slope", "dB/MHz", "Higher for smaller scatterers, and lowered by attenuation."
        ),
        "spectral_intercept": Quantity("Spectral intercept", "dB", "The fitted line at 0 MHz."),
        "midband_fit": Quantity("Midband fit", "dB", "The fitted line in the middle of the band."),
        "integrated_backscatter": Quantity(
            "Integrated backscatter", "dB", "The mean power over the band."
        ),
        "attenuation": Quantity(
            "Attenuation", "dB/(MHz·cm)", "Soft tissue has 0.3 to 1, and fat more.", (0, 1.5)
        ),
    }
    MAPS: ClassVar[Mapping[str, Layout]] = dict.fromkeys(QUANTITIES, Layout.SCALAR)

    spectral_slope = property(lambda self: self.stack[0])
    spectral_intercept = property(lambda self: self.stack[1])
    midband_fit = property(lambda self: self.stack[2])
    integrated_backscatter = property(lambda self: self.stack[3])
    attenuation = property(lambda self: self.stack[4])

    def as_channels(self) -> Scan:
        """The image, its spectral slope and its midband fit, as the channels of one scan.

        Strokes on it with ``features="speckle"`` learn from the spectra as well as the speckle.
        """
        data = np.stack([self.scan.data, self.spectral_slope, self.midband_fit])
        names, axes = ("echo", "spectral_slope", "midband_fit"), "c" + self.scan.axes
        return replace(self.scan, data=data, axes=axes, channel_names=names, nodata=None)

    @property
    def _estimands(self) -> list[Estimand]:
        axes, (*local, last) = "k" + self.scan.axes, self.MAPS
        return [
            Estimand(
                NamedArray(self.stack[:-1], axes), np.asarray, list, local, self.lengths, CELL_SIDE
            ),
            Estimand(
                NamedArray(self.stack[-1:], axes), np.asarray, list, [last], self.span, CELL_SIDE
            ),
        ]
