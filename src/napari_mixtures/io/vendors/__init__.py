"""The formats of microscope and scanner makers."""
