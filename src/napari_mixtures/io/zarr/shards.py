"""Write one whole file of a Zarr 3 array: a chunk, or a shard of chunks.

Zarr's own writer sends every chunk through an event loop, which takes longer than compressing it
and runs on one thread for the whole process.

References
----------
.. [1] Zarr specifications, "Sharding codec (version 1.0)".
"""

from typing import Any
from uuid import uuid4

import numpy as np
from numcodecs import Blosc
from numcodecs.checksum32 import CRC32C

from ...engine.waves import Region, boxes, whole

SHUFFLES = {"shuffle": Blosc.SHUFFLE, "bitshuffle": Blosc.BITSHUFFLE}


def write_files(array: Any, box: Region, values: np.ndarray) -> None:
    """Do ``array[box] = values``, for a `box` that covers whole files of a local array.

    The array must be little-endian and compressed by Blosc alone, with Zarr's default index in any
    shard. A file that would hold only 0, which is the fill value, is not written.
    """
    settings = array.compressors[0].to_dict()["configuration"]
    codec = Blosc(
        settings["cname"], settings["clevel"], SHUFFLES[settings["shuffle"]], settings["blocksize"]
    )
    shape, dtype = array.shards or array.chunks, array.dtype.newbyteorder("<")
    for part in boxes(whole(values.shape), shape):
        if not (pixels := values[part]).any():
            continue
        if pixels.shape != shape:  # Chunks at the array's edge are stored at their full size.
            pixels = np.pad(pixels, [(0, n) for n in np.subtract(shape, pixels.shape)])
        chunks = boxes(whole(shape), array.chunks)
        pieces = [codec.encode(np.ascontiguousarray(pixels[chunk], dtype)) for chunk in chunks]
        if array.shards:
            lengths = np.array([len(piece) for piece in pieces])
            index = np.column_stack([lengths.cumsum() - lengths, lengths]).astype("<u8")
            pieces.append(CRC32C().encode(index.tobytes()))
        starts = ((outer.start or 0) + inner.start for outer, inner in zip(box, part, strict=True))
        place = tuple(start // n for start, n in zip(starts, shape, strict=True))
        path = array.store.root / array.metadata.encode_chunk_key(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"{path.name}.{uuid4().hex}.partial")
        with unfinished.open("wb") as file:
            file.writelines(pieces)
        unfinished.replace(path)
