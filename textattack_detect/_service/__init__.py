"""`textattack-detect serve`: a monitor over HTTP."""
