"""How detectable a log's attacks are: screening, protocols, metrics and tables."""
