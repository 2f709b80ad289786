"""Defaults that the API and both commands share. Light enough for `--help` to import."""

DEFAULT_DETECTORS = ("mdre", "rde")
DEFAULT_FPR = 0.05
DEFAULT_REFERENCE_SIZE = 4000
