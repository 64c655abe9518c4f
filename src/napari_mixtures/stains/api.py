"""`separate_stains`: the optical density of each stain in a bright-field colour image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data import checks
from ..data.block import Block
from ..data.scan import COLOUR, STAINS, Array, Scan, as_scan
from ..engine.sampling import spread_regions
from ..engine.tiles import Output, Tile, read_regions
from ..prepare.pyramid import downsample
from ..prepare.source import Source
from . import estimation
from .vectors import MIN_TRANSMITTANCE, StainMatrix, checked_stains, checked_white

RGB = ("red", "green", "blue")


def separate_stains(
    image: Any,
    stains: Any = "H&E",
    *,
    names: Sequence[str] | None = None,
    white: float | Sequence[float] | None = None,
    estimate: bool = True,
    axes: str | None = None,
) -> Scan:
    """Separate a bright-field colour image into the optical density of each stain.

    Parameters
    ----------
    image : array or Scan
        Red, green and blue, and perhaps alpha. Of a lazy one, only a bounded sample is read now.
    stains : {"H&E", "H-DAB"} or array of shape (S, 3), default "H&E"
        A staining, or up to three vectors, each with a stain's optical density in red, green and
        blue. Given vectors are scaled to unit length, and are not estimated.
    names : sequence of str, optional
        The channels' names. By default "haematoxylin" and "eosin" or "DAB", or "stain_1" and so on.
    white : float or sequence of float, optional
        The value of bare glass, or its red, green and blue.
    estimate : bool, default True
        Whether a staining's vectors [2]_ and the white level are estimated from the image, as far
        as it shows them. Otherwise they are the published vectors [1]_ and the camera's full scale.
    axes : str, optional
        As in `segment`.

    Returns
    -------
    Scan
        Decadic optical densities as float32, with a channel for each stain and the image's axes,
        geometry and pyramid levels. It is lazy if the image is. Transparent and missing pixels are
        NaN. Densities are not clipped at 0, so that noise does not bias their means.
        ``metadata["stains"]`` has the `vectors` and `white` that were used. Without strokes or
        `channels`, `segment` finds classes in the first stain.

    Raises
    ------
    ValueError
        If the image is grey, or has other channels than red, green, blue and alpha.

    References
    ----------
    .. [1] Ruifrok, A. C. and Johnston, D. A. (2001). Quantification of histochemical staining by
       color deconvolution. Analytical and Quantitative Cytology and Histology 23, 291-299.
    .. [2] Macenko, M. et al. (2009). A method for normalizing histology slides for quantitative
       analysis. IEEE International Symposium on Biomedical Imaging, 1107-1110.

    Examples
    --------
    >>> from skimage import data
    >>> densities = separate_stains(data.immunohistochemistry(), "H-DAB")
    >>> densities.channel_names, densities.data.shape
    (('haematoxylin', 'DAB'), (512, 512, 2))
    """
    names, vectors = checked_stains(stains, names)
    glass = checked_white(white)
    scan = as_scan(image, axes)
    channels = _colour_channels(scan)
    rgb = _sample(_source(scan, scan.data, channels))
    if glass is None:
        top = estimation.full_scale(rgb, scan.data.dtype)
        glass = estimation.estimate_white(rgb, top) if estimate else np.full(3, float(top))
    densities, weights = estimation.stained_densities(rgb, glass), np.zeros(len(vectors))
    if len(densities) and not np.ptp(rgb, axis=0).any():
        raise ValueError("Stains need a colour image, but its red, green and blue are all equal.")
    if estimate and isinstance(stains, str):
        vectors, weights = estimation.estimate_vectors(densities, *checked_stains(stains, None))
    rows = tuple(map(tuple, vectors.tolist()))
    matrix = StainMatrix(names, rows, tuple(glass.tolist()), tuple(weights.tolist()))

    output = Output(scan.axes, np.float32, (len(names),))
    data, *levels = (
        _source(scan, level, channels).map(partial(_unmix, matrix), (0, 0, 0), output)
        for level in (scan.data, *scan.levels)
    )
    metadata = {key: value for key, value in scan.metadata.items() if key != COLOUR}
    metadata[STAINS] = matrix
    return replace(
        scan, data=data, levels=tuple(levels), channel_names=names, nodata=None, metadata=metadata
    )


def _colour_channels(scan: Scan) -> list[int]:
    """The indices of red, green, blue and any alpha: by name if they are named, else in order."""
    checks.real_values("image", scan.data.dtype)
    names, count = [name.casefold() for name in scan.channel_names], scan.size("c")
    if set(RGB) <= set(names):
        return [names.index(name) for name in (*RGB, "alpha") if name in names]
    if count == 3 or (count == 4 and names[3:] in ([], ["alpha"])):
        return list(range(count))
    found = "is grey" if count == 1 else f"has the channels {', '.join(scan.channel_names)}"
    if count > 1 and not names:
        found = f"has {count} channels"
    raise ValueError(
        f"Stains need a colour image with red, green and blue, but this one {found}. "
        f"Its shape is {scan.data.shape}, and its axes are {scan.axes!r}."
    )


def _source(scan: Scan, level: Array, channels: list[int]) -> Source:
    """A source of red, green, blue and any alpha, from a scan's array or one of its levels."""
    if channels != list(range(scan.size("c"))):
        level = np.take(level, channels, scan.axes.index("c"))
    # A 0 in one channel is dense stain. Only a pixel that is nodata in all three is missing.
    if scan.nodata is not None:
        colour = np.take(level, [0, 1, 2], axis := scan.axes.index("c"))
        level = np.where((colour == scan.nodata).all(axis, keepdims=True), np.float32("nan"), level)
    return Source(Scan(level, scan.axes), alpha=len(channels) == 4)


def _sample(source: Source) -> np.ndarray:
    """Binned pixels (3, N) from patches whose places depend only on the image's shape."""
    if 0 in source.shape:
        raise ValueError(f"The image is empty: its shape is {source.scan.data.shape}.")
    patches = read_regions(source.image, spread_regions(source.shape, 0, thorough=True))
    block = source.preprocessing.block(None, patches, None)
    if not block.valid.any():
        raise ValueError("There is no pixel to separate: all are transparent, NaN or nodata.")
    # Geometric means, since stains mix linearly in the logarithm.
    darkest = max(MIN_TRANSMITTANCE * block.pixels[:3].max(), 1e-30)
    logarithms = block.with_values(np.log(np.maximum(block.values[:3], darkest), dtype=float))
    binned = downsample(logarithms, estimation.TUNING.binning)
    return np.exp((binned if binned.valid.any() else logarithms).pixels)


def _unmix(matrix: StainMatrix, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(matrix.unmix(block))
