"""A change to the image on show redoes only what depends on it."""

import numpy as np
from experiments import experiment

from napari_mixtures.analysis.step_cache import StepCache
from napari_mixtures.analysis.steps.classes import ClassesStep
from napari_mixtures.data.progress import silent
from napari_mixtures.project.preview import preview
from napari_mixtures.project.results import StoredResult


def test_painting_a_region_neither_segments_nor_reads_the_other_images(tmp_path, monkeypatch):
    project, held, read = experiment(tmp_path, counts=(4, 3), painted=0), StepCache(), set()
    project.set_objects({})
    project.set_step("regions", {})
    project.set_step("object_classes", {"column": "area", "cut": 10})

    def measure(name):
        entry = project.folder.entry(name)
        return preview(project.folder, entry, {}, True, held, silent).measure(silent)

    measure("a1")
    measure("a0")
    monkeypatch.delattr(ClassesStep, "segment")
    tables = StoredResult.tables
    monkeypatch.setattr(
        StoredResult, "tables", lambda self, c: read.add(self.entry.name) or tables(self, c)
    )
    for rows, objects in ((32, 2), (64, 4)):
        project.set_regions("a0", (np.indices((64, 64))[0] < rows).astype(np.uint8))
        measured = measure("a0")
        assert measured.tables["regions"]["objects"].tolist() == [objects]
        assert [len(image.table) for image in measured.pooled.images] == [4, 3]
    assert read == {"a0"}
