"""Take each image's numbered objects from files that Cellpose, StarDist or a person made."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from ..data.progress import Progress, part
from ..data.scan import GUESSED_AXES
from ..engine.tiles import NamedArray
from ..io import can_read, read
from ..io.formats import absolute, is_zarr, split_name
from ..io.label_chunks import labels_scan, summarise
from ..io.searching import LABELS_SUFFIX
from ..objects.api import find_objects
from .adding import Added, labels_beside
from .entry import ACCEPTED_FROM, Entry, save_json
from .folder import MANIFEST, ProjectFolder


def import_objects(folder: ProjectFolder, source: Path | None, progress: Progress) -> Added:
    """See `Project.import_objects`."""
    listed, added = folder.readable(), Added([], {})
    images = {place for metadata in listed.values() for place in metadata.file.places(folder.path)}
    by_name = defaultdict(list)
    for path in _images_under(absolute(source)) if source else ():
        if path.resolve() not in images:
            stem = split_name(path)[0]
            for name in {stem, LABELS_SUFFIX.sub("", stem)}:
                by_name[name].append(path)
    for done, (entry, metadata) in enumerate(listed.items()):
        progress(done / len(listed))
        try:
            if metadata.accepted:
                raise ValueError("it is accepted already")
            files = _files_of(entry, by_name, images) if source else labels_beside(entry)
            if len(files) != 1:
                raise ValueError(f"{len(files) or 'no'} files are named as its objects")
            share = part(progress, done / len(listed), (done + 1) / len(listed))
            _accept_objects(folder, entry, files[0], share)
            added.names.append(entry.name)
        except ValueError as error:
            added.skipped[metadata.file.original] = str(error).rstrip(".")
    if added.names:
        folder.update(lambda manifest: {"objects": manifest.objects or {}})
    return added


def _images_under(top: Path) -> list[Path]:
    """The images in a folder and in its subfolders, but none that is hidden or in a project."""
    found = []
    for path in sorted(top.iterdir()):
        if path.name.startswith(".") or (path / MANIFEST).exists():
            continue
        if path.is_dir() and not is_zarr(path):
            found += _images_under(path)
        elif can_read(path):
            found.append(path)
    return found


def _files_of(entry: Entry, by_name: Mapping[str, Sequence[Path]], images: set[Path]) -> list[Path]:
    """The files with an image's name, but none whose folders are more like a namesake image's."""
    image = entry.locate().path
    name = split_name(image)[0]
    namesakes = [other for other in images if other != image and split_name(other)[0] == name]

    def shared_folders(first: Path, second: Path) -> int:
        pairs = zip(first.parents, second.parents, strict=False)
        return len(list(takewhile(lambda pair: pair[0].name == pair[1].name, pairs)))

    return [
        path
        for path in by_name[name]
        if all(shared_folders(path, image) > shared_folders(path, other) for other in namesakes)
    ]


def _accept_objects(folder: ProjectFolder, entry: Entry, path: Path, progress: Progress) -> None:
    """Accept a file's labels. If it is a mask of one value, its connected pieces are numbered."""
    given, image = read(path), entry.scan()
    if "z" in image.axes and GUESSED_AXES in image.metadata and given.data.ndim == 2:
        raise ValueError("its objects lie in one plane, so set its axes to channels first")
    labels, scan = entry.on_grid(given, "labels")
    if labels.axes != scan.label_axes:
        raise ValueError(f"{path.name} must have every frame: shape {scan.label_shape}.")
    if len(summarise(labels).ids) == 1:
        mask = labels_scan(NamedArray((labels.array != 0).astype("u1"), labels.axes), scan)
        pieces = find_objects(mask, 1, split=False, fill_holes=False, min_size=0, shapes=False)
        if len(pieces.table) > scan.size("t"):
            labels = NamedArray(pieces.labels, mask.label_axes)
    save_json(entry.folder / ACCEPTED_FROM, None)
    folder.draw(entry, "accepted", labels, scan, progress)
    entry.update(accepted=True, numbered=True)
