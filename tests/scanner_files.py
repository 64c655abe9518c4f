"""Writers for the formats that no library writes, from their published layouts."""

import struct
from itertools import count

import nrrd
import numpy as np


def save_ultrasonix(path, rf, tags=False, kind=16, sampling=40_000_000):
    """`rf` is (frames, lines, samples)."""
    header = [kind, *rf.shape, 16, *[0] * 8, 2, 10_000_000, sampling, 20, 128, 0]
    frames = (
        (struct.pack("<i", i) if tags else b"") + frame.astype("<i2").tobytes()
        for i, frame in enumerate(rf)
    )
    path.write_bytes(struct.pack("<19i", *header) + b"".join(frames))


def save_slicer_segmentation(path, layers, segments, image, **fields):
    """Save as 3D Slicer does.

    `layers` is (layer, z, y, x) on the grid of the SimpleITK `image`. `segments` has a layer and a
    label value for each name.
    """
    directions = np.reshape(image.GetDirection(), (3, 3)).T * np.c_[list(image.GetSpacing())]
    header = {"space": "left-posterior-superior", "space origin": image.GetOrigin(), **fields}
    header |= {"kinds": ["domain"] * 3, "space directions": directions}
    voxels = layers[0]
    if len(layers) > 1:
        voxels = np.moveaxis(layers, 0, -1)
        header["kinds"].insert(0, "list")
        header["space directions"] = [[np.nan] * 3, *directions]
    for number, (name, (layer, value)) in enumerate(segments.items()):
        about = {"ID": name, "Name": name, "Color": "1 0.2 0"}
        if layer is not None:
            about |= {"Layer": layer, "LabelValue": value}
        header |= {f"Segment{number}_{key}": str(text) for key, text in about.items()}
    nrrd.write(str(path), voxels, header, index_order="C")
    return path


LIF_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "L": 5, "M": 10}


def save_lif(path, images):
    """`images` has, by name, the pixels, their dimensions, and a (step, unit) for some of those."""
    elements, blocks = [], []
    for number, (name, (pixels, dims, steps)) in enumerate(images.items()):
        pixels = np.ascontiguousarray(pixels)
        channels = [(0, "Gray", 0)]
        described = ""
        for dim, size, stride in zip(dims, pixels.shape, pixels.strides, strict=True):
            if dim == "C":
                channels = [(0, ("Green", "Red", "Cyan")[i], i * stride) for i in range(size)]
            elif dim == "S":
                channels = [(3, "Blue", 0), (2, "Green", stride), (1, "Red", 2 * stride)]
            else:
                step, unit = steps.get(dim, (1, ""))
                described += (
                    f'<DimensionDescription DimID="{LIF_IDS[dim]}" NumberOfElements="{size}" '
                    f'Origin="0" Length="{step * (size - 1)}" Unit="{unit}" BitInc="0" '
                    f'BytesInc="{stride}"/>'
                )
        listed = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{tag}" LUTName="{lut}" BitInc="0" '
            f'Resolution="{8 * pixels.itemsize}" NameOfMeasuredQuantity="" Min="0" Max="255" '
            f'Unit="" IsLUTInverted="0" BytesInc="{start}"/>'
            for tag, lut, start in channels
        )
        elements.append(
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{listed}</Channels>'
            f"<Dimensions>{described}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="MemBlock_{number}"/></Element>'
        )
        key = f"MemBlock_{number}".encode("utf-16-le")
        head = struct.pack("<IIBQBI", 0x70, 14 + len(key), 42, pixels.nbytes, 42, len(key) // 2)
        blocks.append(head + key + pixels.tobytes())
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data><Experiment/></Data>'
        f"<Children>{''.join(elements)}</Children></Element></LMSDataContainerHeader>"
    ).encode("utf-16-le")
    head = struct.pack("<IIBI", 0x70, 5 + len(xml), 42, len(xml) // 2)
    path.write_bytes(head + xml + b"".join(blocks))


def save_lif_with_tile_scan(path, images):
    """Four scenes: the three 2D `images`, with an unmerged tile scan as the second (item 1)."""
    steps = {"X": (5e-7, "m"), "Y": (5e-7, "m")}
    first, third, fourth = ((pixels, "YX", steps) for pixels in images)
    tiles = (np.stack(images), "MYX", steps)
    save_lif(path, {"first": first, "tiles": tiles, "third": third, "fourth": fourth})
    return path


def save_nd2(path, pixels, pixel_um=0.5, names=("DAPI", "GFP"), times=None, taken=None):
    """`pixels` is (t, position, z, y, x, channel). Only the first `taken` frames are stored."""
    t, positions, z, height, width, components = pixels.shape
    frames = pixels.reshape(-1, height, width, components)[:taken]
    points = {f"i{i:010}": {"dPosX": 9.0 * i, "dPosName": f"well {i}"} for i in range(positions)}
    loops = [
        (1, t, {"uiCount": t, "dStart": 0.0, "dPeriod": 0.0, "dDuration": 0.0}),
        (2, positions, {"Points": points}),
        (4, z, {"uiCount": z, "dZStep": 2.0}),
    ]
    experiment = {}
    for kind, _, about in (loop for loop in loops[::-1] if loop[1] > 1):
        inner = {"ppNextLevelEx": {"i0000000000": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": about, **inner}
    bits, each = 8 * pixels.itemsize, components // len(names)
    plane = {"uiCompCount": each, "pFluorescentProbe": {"m_sName": "dye"}}
    planes = {f"a{i}": {"sDescription": name, **plane} for i, name in enumerate(names)}
    attributes = {"uiWidth": width, "uiHeight": height, "uiComp": components}
    attributes |= {"uiBpcInMemory": bits, "uiBpcSignificant": bits}
    attributes |= {"uiSequenceCount": len(frames), "uiWidthBytes": frames[0, 0].nbytes}
    picture = {"bCalibrated": bool(pixel_um), "dCalibration": pixel_um or 1.0}
    picture["sPicturePlanes"] = {"uiCount": len(names), "sPlaneNew": planes}
    times = np.repeat(np.arange(t) if times is None else times, positions * z) * 1000.0
    chunks = {
        "ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        "CustomData|AcqTimesCache!": times.tobytes(),
        **({"ImageMetadataLV!": _variant("SLxExperiment", experiment)} if experiment else {}),
        **{f"ImageDataSeq|{i}!": bytes(8) + frame.tobytes() for i, frame in zip(count(), frames)},
    }
    data = _chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
    listed, end = b"", b"ND2 CHUNK MAP SIGNATURE 0000001!"
    for name, content in chunks.items():
        listed += name.encode() + struct.pack("<QQ", len(data), len(content))
        data += _chunk(name.encode().ljust(4072, b"\0"), content)
    listed += end + struct.pack("<Q", len(data))
    path.write_bytes(data + _chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listed))


def _chunk(name, content):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content


def _variant(name, value):
    head = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_variant(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), 13 + len(head) + len(items))
        return b"\x0b" + head + sizes + items + bytes(8 * len(value))
    if isinstance(value, str):
        return b"\x08" + head + f"{value}\0".encode("utf-16-le")
    code, layout = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([code]) + head + struct.pack(layout, value)
