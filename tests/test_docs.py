import json
import re
from pathlib import Path

import pytest

import napari_mixtures as nm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert "nm" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: napari_mixtures\.(\w+)", (ROOT / "docs/python.md").read_text(), re.M)
    assert sorted(listed) == sorted(nm.__all__)


def test_every_scored_row_is_on_the_accuracy_page():
    scored = json.loads((ROOT / "benchmarks/accuracy/scores.json").read_text())
    page = (ROOT / "docs/accuracy.md").read_text("utf-8")
    assert [name for name in scored if f"\n| `{name}` |" not in page] == []
