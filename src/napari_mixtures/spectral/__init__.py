"""Materials in multispectral images, told apart by signatures from painted references."""
