from collections import Counter
from pathlib import Path

import napari_mixtures


def test_a_files_name_is_used_once():
    names = Counter(path.stem for path in Path(napari_mixtures.__file__).parent.rglob("*.py"))
    repeated = {name for name, count in names.items() if count > 1}
    assert repeated <= {"__init__", "api", "base", "dock", "result"}
