import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from experiments import discs, experiment, save, strokes

import napari_mixtures as nm

STEPS = ("fsync", "mkdir", "rename", "replace", "rmdir", "unlink")


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_crash_at_any_step_leaves_the_old_state_or_the_new(tmp_path, monkeypatch):
    """What is on the disk before each call to the file system is what a kill there would leave."""
    path, states, copying = tmp_path / "study.mixtures", [], []
    image = save(tmp_path / "a.tif", discs()[0])

    def watched(real):
        def call(*arguments, **keywords):
            if not copying and path.exists():
                copying.append(True)
                states.append(shutil.copytree(path, tmp_path / f"crash{len(states)}"))
                copying.clear()
            return real(*arguments, **keywords)

        return call

    versions = [0 * strokes(), strokes(), strokes()[::-1]]
    with monkeypatch.context() as patch:
        for step in STEPS:
            patch.setattr(os, step, watched(getattr(os, step)))
        project = nm.Project(path)
        project.add(image)
        for painted in versions[1:]:
            project.set_strokes("a", painted)

    seen = []
    for project in map(nm.Project, states):
        painted = project.strokes("a") if project.names else versions[0]
        seen.append([np.array_equal(painted, version) for version in versions].index(True))
    assert seen == sorted(seen)
    assert set(seen) == {0, 1, 2}
    halfway = nm.Project(states[seen.index(2) - 1])
    halfway.set_strokes("a", 3 * strokes())
    assert halfway.strokes("a").max() == 6


def test_a_killed_process_loses_at_most_the_stroke_in_hand(tmp_path):
    project = experiment(tmp_path, painted=0)
    script = (
        "import sys, napari_mixtures as nm\n"
        "project = nm.Project(sys.argv[1]); strokes = project.strokes('a0')\n"
        "for i in range(strokes.size):\n"
        "    strokes.flat[i] = 1; project.set_strokes('a0', strokes); print(i + 1, flush=True)"
    )
    command = [sys.executable, "-c", script, project.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as painter:
        for _ in range(8):
            saved = int(painter.stdout.readline())
            assert project.strokes("a0").sum() >= saved  # read while it is being replaced
        painter.kill()
        saved = int([saved, *painter.stdout.read().split()][-1])
    assert nm.Project(project.path).strokes("a0").sum() in (saved, saved + 1)


@pytest.mark.parametrize(
    ("step", "number", "cause"),
    [("fsync", errno.ENOSPC, "the disk is full"), ("mkdir", errno.EROFS, "read-only")],
)
def test_a_disk_that_refuses_gets_a_message_and_nothing_changes(
    tmp_path, monkeypatch, step, number, cause
):
    project = experiment(tmp_path)
    other, before = save(tmp_path / "b.tif", discs()[0]), files_of(project.path)

    def refuse(*arguments, **keywords):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, step, refuse)
    for call in (
        lambda: project.set_strokes("a0", strokes()[::-1]),
        lambda: project.set_class(1, "Ground"),
        lambda: project.add(other),
    ):
        with pytest.raises(OSError, match=cause):
            call()
    assert np.array_equal(nm.Project(project.path).strokes("a0"), strokes())
    assert files_of(project.path) == before


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    path = nm.Project(tmp_path / "study.mixtures").path
    files = [save(tmp_path / str(number) / "a.tif", discs()[0]) for number in range(4)]

    def work(file: Path):
        project = nm.Project(path)
        name = project.add(file)
        project.set_strokes(name, strokes() * (1 + int(file.parent.name)))
        return name

    with ThreadPoolExecutor(4) as pool:
        names = list(pool.map(work, files))
    project = nm.Project(path)
    assert [project.strokes(name).max() for name in names] == [2, 4, 6, 8]
    assert [tissue.id for tissue in project.classes] == [1, 2, 3, 4, 6, 8]
