"""What `maps` and `spectra` do: every map of each input, and one CSV of their regions."""

import csv
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from inspect import signature
from itertools import count
from pathlib import Path
from typing import Any

import dask.array as da

import napari_mixtures as nm

from ..batch.locking import locked
from ..batch.merging import Cells
from ..data.grid import carried
from ..data.progress import Progress, part
from ..data.scan import Scan
from ..io.formats import split_name
from ..measurement.tables import ENCODING
from ..ultrasound.maps.envelopes import checked_options
from ..ultrasound.maps.result import UltrasoundMaps
from ..ultrasound.maps.rf_spectra import check_phantom
from .arguments import numbers
from .batch import Batch, Planned, is_one_file
from .inputs import Request, beside, rf_settings
from .terminal import Terminal, legible

Make = Callable[[Scan, dict[str, Any], Progress], UltrasoundMaps]
MAPS = {*nm.EnvelopeMaps.MAPS, *nm.SpectralMaps.MAPS}
COLUMNS = ["file", "output", "frame", "region", "map", "value", "low", "high", "unit", "pixels"]
COLUMNS += ["independent_samples", "unsure"]


def maps(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    tissues: bool,
    regions: str | None = None,
    file_format: str | None = None,
    **options: Any,
) -> None:
    if "grain" in options:
        options["grain"] = numbers("grain", options["grain"])
    request = Request.of(options | ({} if tissues else {"tissues": None}))
    keywords = request.keywords
    checked_options(
        **{n: keywords[n] for n in signature(checked_options).parameters if n in keywords}
    )

    def make(scan: Scan, companions: dict[str, Any], progress: Progress) -> UltrasoundMaps:
        with warnings.catch_warnings():  # The table and the last lines say it.
            warnings.simplefilter("ignore", UserWarning)
            return nm.envelope_maps(scan, **companions, **keywords, progress=progress)

    recorded = {**keywords, "given": list(request.companions)}
    names = list(nm.EnvelopeMaps.MAPS)
    batch = Batch("maps", request, make, names, {"maps": names[1:]}, recorded, overwrite)
    _Tabled(batch, make, regions).run(terminal, inputs, output, file_format)


def spectra(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    preset: str | None = None,
    phantom: Path | None = None,
    regions: str | None = None,
    file_format: str | None = None,
    **options: Any,
) -> None:
    request = Request.of(options)
    keywords, names = request.keywords, [one.name for one in fields(nm.BmodeSettings)]
    rf_settings(inputs, preset, {name: keywords[name] for name in names if name in keywords})
    method = keywords.get("attenuation_from", "slope")
    check_phantom(phantom, keywords.get("phantom_attenuation"), method)
    reference = phantom and request.scan(phantom)

    def make(scan: Scan, companions: dict[str, Any], progress: Progress) -> UltrasoundMaps:
        return nm.spectral_maps(scan, preset, phantom=reference, **keywords, progress=progress)

    recorded = {**keywords, "preset": preset, "phantom": phantom and request.fingerprint(phantom)}
    names = list(nm.SpectralMaps.MAPS)
    batch = Batch("spectra", request, make, names, {"maps": names[1:]}, recorded, overwrite)
    _Tabled(batch, make, regions).run(terminal, inputs, output, file_format)


@dataclass
class _Tabled:
    """A batch whose results are measured, whether their maps are written now or were before."""

    batch: Batch
    make: Make
    regions: str | None
    tables: dict[str, Cells] = field(default_factory=dict)
    doubts: Counter[str] = field(default_factory=Counter)

    def run(self, terminal: Terminal, inputs: list[Path], output: Path, kind: str | None) -> None:
        planned = self.batch.plan(terminal, inputs, output, kind)
        path = output / f"{self.batch.command}_regions.csv"
        if is_one_file(output):
            path = output.with_name(f"{split_name(output)[0]}_regions.csv")
        try:
            self.batch.run(terminal, planned, self._measure)
        finally:
            if self.tables:
                _save(path, self.tables, terminal)
            for doubt, times in self.doubts.items():
                terminal.say(f"{times} of {len(planned)}: {doubt}")

    def _measure(self, path: Path, own: Planned, _: Any, progress: Progress) -> None:
        request, name = self.batch.request, legible(own.output.name)
        self.tables[name] = Cells([], [])  # Earlier rows are stale, even if this fails.
        scan, companions = request.open(path)
        # As a lazy scan, it gives the same numbers, and no map is computed again.
        lazy = scan if scan.lazy else replace(scan, data=da.from_array(scan.data, name=False))
        result = self.make(lazy, companions, part(progress, 0, 0.2))
        labels = nm.read(beside(self.regions, path)) if self.regions else None
        if labels and request.reading.keys() & {"axes", "spacing", "unit"}:
            labels = carried(
                labels, nm.read(path, item=request.reading.get("item")), scan, "regions"
            )
        table = result.regions(labels, progress=part(progress, 0.2, 1))
        table.insert(0, "output", name)
        table.insert(0, "file", legible(str(path)))
        self.tables[name] = Cells.of(table.assign(unsure=result.unsure))
        if result.unsure:
            self.doubts[result.unsure] += 1


def _save(path: Path, tables: dict[str, Cells], terminal: Terminal) -> None:
    """Other outputs' rows stay. A file that holds anything of the user's is set aside first."""
    with locked(path):
        earlier = Cells(["not ours"] * path.exists(), [])
        with suppress(FileNotFoundError, UnicodeDecodeError, csv.Error):
            earlier = Cells.parsed(path.read_text(ENCODING).splitlines(keepends=True))
        ours = all(row.get("map") in MAPS and "output" in row for row in earlier.rows)
        if not (ours and set(earlier.columns) <= set(COLUMNS)):
            names = (path.with_stem(f"{path.stem}_old{n}") for n in count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            terminal.say(f"Set aside {path} as {aside}, since it was edited.")
        present = {legible(one.name) for one in path.parent.iterdir()} - set(tables)
        rows = [row for row in earlier.rows if row.get("output") in present]
        rows += [row for table in tables.values() for row in table.rows]
        framed = any("frame" in row for row in rows)
        Cells([one for one in COLUMNS if framed or one != "frame"], rows).write(path)
    terminal.say(f"Regions -> {path}")
