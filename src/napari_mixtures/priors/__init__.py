"""How neighbours bear on a pixel's class. A new kind is one file here and a line in `PRIORS`."""
