"""Tables of sizes, intensities and agreement, from labels."""
