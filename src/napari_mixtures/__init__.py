"""Tissue maps from noisy images, by mixture models.

The public names are listed in `__init__.pyi` and imported on first use, so that listing the
plugin or asking the command line for help loads neither numba nor dask.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
