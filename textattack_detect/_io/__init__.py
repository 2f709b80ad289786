"""Files in and out.

Data goes from `lines` through `tables` (or `binary_tables`) to `datasets`. An attack log goes the
same way to `logs`, which gives `records`. `storage` and `outputs` write files.
"""
