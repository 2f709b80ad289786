"""Everything that is displayed: tables, terminal lines, pages and the leaderboard."""
