"""`reach="near"`: strokes claim the structures that they lie on."""
