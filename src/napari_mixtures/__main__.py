"""`python -m napari_mixtures`, the same as the `napari-mixtures` command."""

from .cli import app

if __name__ == "__main__":
    app(prog_name="napari-mixtures")
