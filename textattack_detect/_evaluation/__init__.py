"""From a monitor's verdicts to a table of scored texts, and from that table to figures."""
