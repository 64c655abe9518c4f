"""Score napari-mixtures on images with a known answer, beside its peers.

Each row's scores go into scores.json, and from there into the tables of docs/accuracy.md, as soon
as it is done. With no DATA, the tables are only written again from the stored scores.
"""

import argparse
import csv
import hashlib
import json
import re
from pathlib import Path

import numpy as np
from rows import rows

HERE = Path(__file__).parent
SCORES = HERE / "scores.json"
PAGE = HERE.parents[1] / "docs" / "accuracy.md"
OURS = "napari-mixtures"
SEED = 0
"""Of the simulated noise. The stored scores of the peers are for this one."""
TABLE_ROW = re.compile(r"^(\| `([a-z]+-[a-z]+)` \|[^|]*\|[^|]*\|)(?:[^|]*\|){3}$", re.MULTILINE)
"""A row's name, images and score, and then the three cells that are filled in."""


def cells(scores: dict[str, list[float]]) -> list[str]:
    """Our mean, the peer with the best mean, and the cases in which that peer is ahead."""
    ours, others = (
        scores.get(OURS),
        {name: values for name, values in scores.items() if name != OURS},
    )
    peer = max(others, key=lambda name: np.mean(others[name]), default=None)
    places = 1 if max(map(max, scores.values()), default=0) > 1 else 3
    theirs = "None" if peer is None else f"{np.mean(others[peer]):.{places}f}, {peer}"
    if ours is None:
        return ["Not scored", theirs, ""]
    mean = f"{np.mean(ours):.{places}f}"
    if peer is None:
        return [mean, theirs, f"Lowest of {len(ours)}: {min(ours):.{places}f}"]
    gaps = np.subtract(others[peer], ours)
    behind = f"{np.sum(gaps > 0)} of {len(gaps)}"
    if gaps.max() > 0:
        behind += f", by up to {gaps.max():.{places}f}"
    return [mean, theirs, behind]


def store(stored: dict[str, dict[str, list[float]]]) -> None:
    lines = (f"  {json.dumps(name)}: {json.dumps(scores)}" for name, scores in stored.items())
    SCORES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    page = TABLE_ROW.sub(
        lambda row: f"{row[1]} {' | '.join(cells(stored.get(row[2], {})))} |",
        PAGE.read_text("utf-8"),
    )
    PAGE.write_text(page, "utf-8")


def wanting(data: Path) -> list[str]:
    """The files of sources.csv that a folder lacks or has changed, and where to get each."""
    with (HERE / "sources.csv").open(newline="") as table:
        return [
            "{file}: {path} in {source}, at {version}".format(**source)
            for source in csv.DictReader(table)
            if not (file := data / source["file"]).is_file()
            or hashlib.sha256(file.read_bytes()).hexdigest() != source["sha256"]
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA", help="the public sets")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    parser.add_argument("--peers", action="store_true", help="score the peers, and not us")
    args = parser.parse_args()
    stored = json.loads(SCORES.read_text())
    if args.data is None:
        store(stored)
        return
    table = rows(args.data, SEED)
    if unknown := sorted(set(args.rows) - set(table)):
        parser.error(f"There is no row {', '.join(unknown)}. The rows are {', '.join(table)}.")
    if lacking := wanting(args.data):
        parser.exit(1, "\n".join([f"{args.data} needs these files:", *lacking, ""]))
    for name in args.rows or table:
        row, scores = table[name], stored.setdefault(name, {})
        for who, method in (row.peers if args.peers else {OURS: row.ours}).items():
            scores[who] = row.scores(method)
        store(stored)
        print(f"{name:16}", *cells(scores), sep="  |  ", flush=True)


if __name__ == "__main__":
    main()
