"""Edge-preserving speckle filters for ultrasound. The entry point is `api.despeckle`."""
