import numpy as np
import pandas as pd
import pytest

import napari_mixtures as nm
from napari_mixtures.measurement.tables import write_csv


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    class Unprintable:
        def __str__(self):
            raise OSError("No space left on device")

    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_csv(pd.DataFrame({"a": ["first", Unprintable()]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    table = pd.DataFrame({"=a": ["-b"], "c": [-1]})
    write_csv(table, path)
    assert path.read_text("utf-8-sig").split() == ["'=a,c", "'-b,-1"]
    assert table["=a"].item() == "-b"


def test_a_comparison_replaces_a_file_only_if_asked(tmp_path, rng):
    result = nm.compare(rng.random((20, 20)), families="gaussian", components=1)
    path = tmp_path / "scores.csv"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        result.to_csv(path)
    assert path.read_text() == "mine"
    result.to_csv(path, overwrite=True)
    pd.testing.assert_frame_equal(pd.read_csv(path), result.table)


@pytest.mark.parametrize("call", [nm.measure, lambda film: nm.agreement(film, film)])
def test_a_table_beyond_the_limit_is_refused(call):
    film = nm.Scan(1 + np.arange(4 * 4096).reshape(-1, 2, 2), "tyx")
    with pytest.raises(ValueError, match=r"67,108,864 rows.*16,777,216"):
        call(film)
