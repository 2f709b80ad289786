"""From result files to the leaderboard. Nothing here loads a model."""
