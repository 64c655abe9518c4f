"""What Windows and macOS do to files, as far as it can be imitated."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from experiments import discs, experiment, save, strokes

import napari_mixtures as nm
from napari_mixtures.data import atomic
from napari_mixtures.data.locking import locked
from napari_mixtures.measurement.tables import write_csv


def sharing_violation():
    error = PermissionError(errno.EACCES, "The file is being used by another process")
    error.winerror = 32
    return error


@pytest.fixture
def held(monkeypatch):
    """Makes so many renames onto a CSV fail, as while another program has it open."""
    failures, real = [], os.replace
    monkeypatch.setattr(atomic, "RETRY_SECONDS", (0, 0, 0))

    def replace(source, target):
        if str(target).endswith(".csv") and failures:
            raise failures.pop()
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    return lambda count: failures.extend(sharing_violation() for _ in range(count))


def test_a_file_that_is_held_for_a_moment_is_written(tmp_path, held):
    held(2)
    write_csv(pd.DataFrame({"a": [1]}), tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["a"].tolist() == [1]


def test_a_table_open_in_excel_is_named_and_gets_its_rows_later(tmp_path, held, monkeypatch):
    project = experiment(tmp_path, counts=(2,))
    held(3)
    with pytest.raises(OSError, match=r"measurements\.csv: .* open in another program"):
        project.export(tmp_path / "results", evaluate=False)
    table = project.export(tmp_path / "results", evaluate=False).measurements
    assert len(pd.read_csv(table)) == 2

    def excel_has_it(path, mode="r", *others, real=Path.open, **keywords):
        if path == table and "+" in mode:
            raise sharing_violation()
        return real(path, mode, *others, **keywords)

    monkeypatch.setattr(Path, "open", excel_has_it)
    with pytest.raises(OSError, match=r"measurements\.csv: .* open in another program"):
        project.export(table.parent, progress=lambda done: pytest.fail("Work has begun."))


def test_no_output_is_made_in_a_private_folder(tmp_path, monkeypatch):
    """On Windows, a folder of mode 0o700 passes an owner-only ACL to all that is made in it."""
    modes, real = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda p, mode=0o777: modes.append(mode) or real(p, mode))
    experiment(tmp_path, counts=(2,)).export(tmp_path / "results", evaluate=False)
    assert all(mode & stat.S_IROTH for mode in modes)


def test_paths_inside_a_project_stay_short(tmp_path, monkeypatch):
    project, lengths, real = nm.Project(tmp_path / "s.mixtures"), [], os.mkdir
    files = [save(tmp_path / f"{'long name ' * 20}{n}.tif", discs()[0]) for n in range(2)]
    monkeypatch.setattr(os, "mkdir", lambda p, *a: lengths.append(len(str(p))) or real(p, *a))
    names = project.add_all(files).names
    project.set_strokes(names[0], strokes())
    project.run()
    assert [name[-2:] for name in names] == [" 0", " 1"]
    assert max(lengths) - len(str(project.path)) < 160


@pytest.mark.parametrize("name", ["con.tif", "NUL.a.tif", "aux .tif"])
def test_an_image_gets_a_name_that_windows_allows(tmp_path, name):
    added = nm.Project(tmp_path / "s.mixtures").add(save(tmp_path / name, discs()[0]))
    assert added in ("con_", "NUL_.a", "aux_")


def test_the_files_that_macos_leaves_change_no_image(tmp_path):
    nm.write(discs()[0], tmp_path / "a.zarr")
    project = nm.Project(tmp_path / "s.mixtures")
    project.set_strokes(project.add(tmp_path / "a.zarr"), strokes())
    for name in (".DS_Store", "._zarr.json"):
        (tmp_path / "a.zarr" / name).write_bytes(b"Finder")
    assert project.changed() == []


def test_the_lock_of_a_killed_process_is_taken_at_once(tmp_path):
    script = (
        "import os, sys; from pathlib import Path; from napari_mixtures.data.locking "
        "import locked\nwith locked(Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari_mixtures.data.locking.TIMEOUT_SECONDS", float("inf"))
        with locked(tmp_path / "a.csv"):
            pass
    assert not list(tmp_path.iterdir())
