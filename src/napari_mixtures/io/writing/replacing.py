"""What becomes of an earlier output's parts: our stale maps go, and the user's things stay."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import zarr

from ...data.atomic import OutputExistsError
from ..formats import is_zarr, split_name
from ..records import BESIDE, RECORD, own_record, same_work
from ..zarr.writer import list_members

METADATA = "zarr.json"
KINDS = ("labels", "maps")
"""The groups of an OME-Zarr that hold its other maps."""


def beside(path: Path, name: str) -> Path:
    """The file for another map of a TIFF or NIfTI output."""
    stem = split_name(path)[0]
    return path.with_name(f"{stem}_{name}{path.name[len(stem) :]}")


def maps_beside(path: Path) -> list[Path]:
    """The files that were written as further maps of a TIFF or NIfTI output.

    Release 0.1.0 did not mark them, but gave them the record of the output itself.
    """
    start = f"{split_name(path)[0]}_"
    end = path.name[len(start) - 1 :]
    files = [one for one in path.parent.glob("*") if one.name.startswith(start)]
    main, found = own_record(path) if files else {}, []
    for file in filter(Path.is_file, files):
        record = own_record(file)
        if file.name == f"{start}{record.get('map')}{end}" and (
            record.get(BESIDE) or (same_work(record, main) and record["map"] != main["map"])
        ):
            found.append(file)
    return found


def users_things(root: Path, painted_too: bool) -> list[Path]:
    """What lies in an OME-Zarr of ours and was not written with it, relative to its root.

    With `painted_too`, so are labels that we saved there for the user, and did not compute.
    """
    if not own_record(root):
        return []
    things = list(_extras(root, KINDS))
    for kind in KINDS:
        for member in _members(root / kind):
            record = own_record(member) if member.is_dir() else {}
            ours = record and "version" not in record and not member.is_symlink()
            if ours and not (painted_too and kind == "labels" and record["map"] != "labels"):
                things += _extras(member, ())
            else:
                things.append(member)
    return [one.relative_to(root) for one in things]


def refuse_clashes(root: Path, things: Sequence[Path], members: Sequence[Path]) -> None:
    """Refuse to put one of the new `members` where the user has something."""
    for thing in set(things) & set(members):
        if (root / thing).exists() and not own_record(root / thing):
            raise OutputExistsError(
                f"{root / thing} is not part of the earlier output. Move it away."
            )


def carry_over(old: Path, new: Path, things: Sequence[Path]) -> None:
    """Copy the user's things, and their attributes, into the output's replacement."""
    if not own_record(old):
        return
    for thing in things:
        source, target = old / thing, new / thing
        if target.exists():
            refuse_clashes(old, [thing], [thing])
            continue  # labels that are being saved again
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
    for group in (".", *KINDS):
        theirs = {k: v for k, v in _attributes(old / group).items() if k not in ("ome", RECORD)}
        if theirs:
            zarr.open_group(zarr.storage.LocalStore(new / group), mode="a").attrs.update(theirs)
    for kind in KINDS:
        if any(map(is_zarr, _members(new / kind))):
            list_members(new / kind)


def _members(group: Path) -> list[Path]:
    return sorted(one for one in group.glob("*") if one.name != METADATA)


def _extras(image: Path, groups: Sequence[str]) -> Iterator[Path]:
    """What is in the folder of one of our images besides its levels and these `groups`."""
    datasets = _attributes(image)["ome"]["multiscales"][0]["datasets"]
    ours = {*groups, *(dataset["path"] for dataset in datasets)}
    return (one for one in _members(image) if one.name not in ours)


def _attributes(group: Path) -> dict[str, Any]:
    file = group / METADATA
    return json.loads(file.read_bytes()).get("attributes", {}) if file.is_file() else {}
