import pickle

import numpy as np
import pytest
from dicom_files import at, numbered, order, save, save_each, save_enhanced
from numpy.testing import assert_allclose

import napari_mixtures as nm

NAN = np.nan


def cine(folder, **fields):
    return nm.read(save(folder / "a.dcm", numbered(5), **fields))


def test_uneven_frames_keep_their_times(tmp_path):
    scan = cine(tmp_path, FrameTimeVector=[0, 20, 20, 100, 20], FrameTime=33)
    assert_allclose(scan.times, [0, 0.02, 0.04, 0.14, 0.16])
    assert scan.frame_interval == 0.04


@pytest.mark.parametrize(
    ("fields", "interval"),
    [
        ({"FrameTimeVector": [0, 40, 40, 40, 40]}, 0.04),
        ({"FrameTimeVector": [0, 0, 0, 0, 0], "FrameTime": 40}, 0.04),
        ({"CineRate": 25}, 0.04),
        ({"FrameTimeVector": [0, 10, 70]}, None),
    ],
)
def test_even_or_unknown_times_are_not_listed(tmp_path, fields, interval):
    scan = cine(tmp_path, **fields)
    assert (scan.axes, scan.frame_interval, scan.frame_times) == ("tyx", interval, ())


@pytest.mark.parametrize(
    ("fields", "distances"),
    [
        ({}, [0, 0.05, 0.1, 0.15, 0.2]),
        (
            {"IVUSPullbackStartFrameNumber": 2, "IVUSPullbackStopFrameNumber": 4},
            [NAN, 0, 0.05, 0.1, NAN],
        ),
        (
            {"IVUSPullbackStartFrameNumber": 0, "IVUSPullbackStopFrameNumber": 99},
            [0, 0.05, 0.1, 0.15, 0.2],
        ),
        ({"FrameTimeVector": [0, 100, 300, 100, 100]}, [0, 0.05, 0.2, 0.25, 0.3]),
        ({"IVUSAcquisition": "MANUAL_PULLBACK"}, []),
        ({"FrameTime": None}, []),
    ],
)
def test_a_motor_gives_distances_along_the_pullback(tmp_path, fields, distances):
    scan = cine(
        tmp_path, **{"Modality": "IVUS", "IVUSPullbackRate": 0.5, "FrameTime": 100} | fields
    )
    assert scan.axes == "tyx"
    assert_allclose(scan.pullback_mm, distances)


@pytest.mark.parametrize(
    ("name", "values", "times"),
    [
        ("TemporalPositionIdentifier", [3, 1, 2], None),
        ("TriggerTime", [90, 10, 30], [0, 0.02, 0.08]),
        ("FrameReferenceTime", [9000, 1000, 3000], [0, 2, 8]),
        ("AcquisitionTime", ["120100.5", "115959", "120000"], [0, 1, 61.5]),
        ("AcquisitionTime", ["000010", "235950", "000000"], [0, 10, 20]),
        ("ContentTime", ["120003", "120000", "120001"], [0, 1, 3]),
        ("AcquisitionDateTime", ["19870103", "19870101", "19870102"], [0, 86400, 172800]),
    ],
)
def test_repeats_come_in_time_order_whatever_their_instance_numbers(tmp_path, name, values, times):
    scan = nm.read(save_each(tmp_path, [{"z": z, name: value} for value in values for z in (2, 0)]))
    assert (scan.axes, order(scan)) == ("tzyx", [[3, 2], [5, 4], [1, 0]])
    assert scan.times is None if times is None else np.allclose(scan.times, times)
    assert b"1987010" not in pickle.dumps(scan)


@pytest.mark.parametrize(("phases", "frames"), [(None, [0, 1, 2]), (3, [1, 2, 0])])
def test_the_trigger_delay_is_the_time_only_in_a_gated_cine(tmp_path, phases, frames):
    each = [
        {"AcquisitionTime": f"12000{i}", "TriggerTime": t} for i, t in enumerate((302, 300, 301))
    ]
    assert order(nm.read(save_each(tmp_path, each, z=0, CardiacNumberOfImages=phases))) == frames


def test_slices_without_positions_are_split_by_their_temporal_positions(tmp_path):
    each = [{"TemporalPositionIdentifier": t} for t in (2, 1) * 3]
    scan = nm.read(save_each(tmp_path, each, SliceThickness=2))
    assert (scan.axes, order(scan)) == ("tzyx", [[1, 3, 5], [0, 2, 4]])


@pytest.mark.parametrize(
    ("name", "values", "names"),
    [
        ("EchoTime", [80, 9.5], ("TE 9.5 ms", "TE 80 ms")),
        ("EchoNumbers", [2, 1], ("Echo 1", "Echo 2")),
        ("ImageType", [r"ORIGINAL\PRIMARY\P\ND", r"ORIGINAL\PRIMARY\M\ND"], ("Magnitude", "Phase")),
        ("ImageType", [r"DERIVED\PRIMARY\M\FAT", r"DERIVED\PRIMARY\M\WATER"], ("Water", "Fat")),
        ("ComplexImageComponent", ["IMAGINARY", "REAL"], ("Real", "Imaginary")),
        ("InversionTime", [900, 100], ("TI 100 ms", "TI 900 ms")),
        ("DiffusionBValue", [800, 0], ("b 0", "b 800")),
    ],
)
def test_contrasts_of_one_place_are_channels(tmp_path, name, values, names):
    scan = nm.read(save_each(tmp_path, [{"z": z, name: value} for z in (0, 2) for value in values]))
    assert (scan.axes, scan.channel_names, order(scan)) == ("czyx", names, [[1, 3], [0, 2]])
    assert scan.spacing == (2, 0.5, 0.25)


@pytest.mark.parametrize("seed", range(3))
def test_any_shuffle_of_an_enhanced_files_frames_gives_the_same_scan(tmp_path, seed):
    each = [
        at(
            z,
            FrameContent={"TemporalPositionIndex": t},
            MREcho={"EffectiveEchoTime": echo},
            MRImageFrameType={"ComplexImageComponent": part},
        )
        for t in (1, 2)
        for part in ("MAGNITUDE", "PHASE")
        for echo in (5, 10)
        for z in (0, 1, 2)
    ]
    shuffle = np.random.default_rng(seed).permutation(24)
    path = save_enhanced(tmp_path / "a.dcm", [each[i] for i in shuffle], numbered(24)[shuffle])
    scan = nm.read(path)
    assert order(scan) == np.arange(24).reshape(2, 4, 3).tolist()
    assert scan.channel_names[1:3] == ("Magnitude, TE 10 ms", "Phase, TE 5 ms")


def test_a_setting_that_differs_only_between_slices_is_no_channel(tmp_path):
    each = [{"z": z, "EchoTime": 10 + z} for z in (0, 1, 0, 1)]
    assert nm.read(save_each(tmp_path, each)).axes == "tzyx"


def test_inversion_times_that_follow_the_heartbeat_are_matched_by_rank(tmp_path):
    each = [{"z": z, "InversionTime": ti + 7 * z} for z in (0, 1) for ti in (900, 100)]
    scan = nm.read(save_each(tmp_path, each))
    assert (scan.channel_names, order(scan)) == (("Inversion 1", "Inversion 2"), [[1, 3], [0, 2]])


def test_diffusion_directions_are_channels(tmp_path):
    each = [{"z": z, "DiffusionBValue": b} for b in (0, 800, 800) for z in (0, 1)]
    scan = nm.read(save_each(tmp_path, each))
    assert scan.channel_names == ("b 0", "b 800, no. 1", "b 800, no. 2")
    assert order(scan) == [[0, 1], [2, 3], [4, 5]]


def test_a_slice_that_lacks_an_echo_is_refused(tmp_path):
    each = [{"z": z, "EchoTime": echo} for z, echo in ((0, 10), (0, 80), (1, 10), (1, 10))]
    with pytest.raises(nm.ReadError, match="echoes"):
        nm.read(save_each(tmp_path, each))
