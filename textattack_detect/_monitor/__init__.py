"""Fitting, calibrating, running and saving a set of detectors."""
