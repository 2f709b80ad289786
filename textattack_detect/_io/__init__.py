"""Files in and out: data sets, attack logs and saved arrays."""
