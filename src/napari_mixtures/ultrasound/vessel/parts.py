"""The names, labels and colours of a vessel's parts."""

from ...data.tissue_class import TissueClass

OUTSIDE = 1
WALL = 2
LUMEN = 3
PARTS = (
    TissueClass(OUTSIDE, "Outside", "#3b7dd8"),
    TissueClass(WALL, "Wall and plaque", "#f2b134"),
    TissueClass(LUMEN, "Lumen", "#e4572e"),
)
BORDERS = ("lumen", "vessel")
"""In the order that arrays hold them."""
BORDER_COLOURS = {"lumen": PARTS[2].colour, "vessel": PARTS[1].colour}
ECHO_CLASSES = ("dark", "medium", "bright")
"""The classes of grey level that the plaque is divided into."""
