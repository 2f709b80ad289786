"""An evaluation as one self-contained web page."""
