"""Trace the lumen and the outer vessel border in intravascular ultrasound (IVUS) pullbacks."""
