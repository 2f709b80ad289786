"""Hub models behind small interfaces: the victim, other encoders, and batching."""
