"""The borders of an artery in intravascular ultrasound."""
