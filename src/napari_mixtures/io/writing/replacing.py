"""Replacing an earlier output: find its sidecar files, and keep what the user has added to it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import zarr

from ...data.atomic import OutputExistsError
from ..formats import is_zarr, split_name
from ..records import BESIDE, RECORD, read_record_or_empty, same_computation
from ..zarr.writer import list_members

METADATA = "zarr.json"
MAP_GROUPS = ("labels", "maps")
"""The groups of an OME-Zarr that hold its other maps."""


def sidecar_path(path: Path, name: str) -> Path:
    """The path of an extra map of a TIFF or NIfTI output: `a.tif` gives `a_<name>.tif`."""
    stem = split_name(path)[0]
    return path.with_name(f"{stem}_{name}{path.name[len(stem) :]}")


def find_sidecars(path: Path) -> list[Path]:
    """The existing sidecars of a TIFF or NIfTI output: the files that hold its extra maps.

    Their records mark them as such. Those of release 0.1.0 have no mark, and are recognised by
    having the main file's model and settings.
    """
    start = f"{split_name(path)[0]}_"
    end = path.name[len(start) - 1 :]
    files = [entry for entry in path.parent.glob("*") if entry.name.startswith(start)]
    main, found = read_record_or_empty(path) if files else {}, []
    for file in filter(Path.is_file, files):
        record = read_record_or_empty(file)
        if file.name == f"{start}{record.get('map')}{end}" and (
            record.get(BESIDE) or (same_computation(record, main) and record["map"] != main["map"])
        ):
            found.append(file)
    return found


def user_additions(root: Path, keep_saved_labels: bool) -> list[Path]:
    """The paths, relative to `root`, that were added to an OME-Zarr after `write` made it.

    With `keep_saved_labels`, they include the label layers that the user saved into it.
    """
    if not read_record_or_empty(root):
        return []
    user_paths = list(_unknown_members(root, MAP_GROUPS))
    for kind in MAP_GROUPS:
        for member in _members(root / kind):
            record = read_record_or_empty(member) if member.is_dir() else {}
            written = record and "version" not in record and not member.is_symlink()
            if written and not (
                keep_saved_labels and kind == "labels" and record["map"] != "labels"
            ):
                user_paths += _unknown_members(member, ())
            else:
                user_paths.append(member)
    return [entry.relative_to(root) for entry in user_paths]


def refuse_clashes(root: Path, user_paths: Sequence[Path], members: Sequence[Path]) -> None:
    """Raise `OutputExistsError` if one of the new `members` would overwrite a user's file.

    Both lists hold paths relative to the OME-Zarr at `root`.
    """
    for user_path in set(user_paths) & set(members):
        if (root / user_path).exists() and not read_record_or_empty(root / user_path):
            raise OutputExistsError(
                f"{root / user_path} is not part of the earlier output. Move it away."
            )


def copy_user_additions(old: Path, new: Path, user_paths: Sequence[Path]) -> None:
    """Copy `user_paths`, and any group attributes of the user's, from OME-Zarr `old` to `new`."""
    if not read_record_or_empty(old):
        return
    for user_path in user_paths:
        source, target = old / user_path, new / user_path
        if target.exists():
            refuse_clashes(old, [user_path], [user_path])
            continue  # labels that are being saved again
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
    for group in (".", *MAP_GROUPS):
        user_attributes = {
            k: v for k, v in _attributes(old / group).items() if k not in ("ome", RECORD)
        }
        if user_attributes:
            zarr.open_group(zarr.storage.LocalStore(new / group), mode="a").attrs.update(
                user_attributes
            )
    for kind in MAP_GROUPS:
        if any(map(is_zarr, _members(new / kind))):
            list_members(new / kind)


def _members(group: Path) -> list[Path]:
    return sorted(entry for entry in group.glob("*") if entry.name != METADATA)


def _unknown_members(image: Path, groups: Sequence[str]) -> Iterator[Path]:
    """The members of an OME-Zarr image's folder, apart from its pyramid levels and `groups`."""
    datasets = _attributes(image)["ome"]["multiscales"][0]["datasets"]
    written = {*groups, *(dataset["path"] for dataset in datasets)}
    return (entry for entry in _members(image) if entry.name not in written)


def _attributes(group: Path) -> dict[str, Any]:
    file = group / METADATA
    return json.loads(file.read_bytes()).get("attributes", {}) if file.is_file() else {}
