"""`find_objects` as plain connected components, with each further step off unless asked for."""

from functools import partial

import napari_mixtures as nm

find_components = partial(nm.find_objects, split=False, fill_holes=False, min_size=0)
