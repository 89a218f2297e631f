"""Published training systems under their own names: `aqt`, `keras` and `unit_scaling`."""
