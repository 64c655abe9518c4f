"""MetaImage and NRRD, the formats of ITK and 3D Slicer."""
