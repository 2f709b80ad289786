"""Tables that the leaderboard and `evaluate` share. Nothing here loads a model."""
