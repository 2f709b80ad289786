"""Models behind a URL. `client` talks HTTP, `formats` knows the bodies, and `endpoint` batches."""
