"""`textattack-detect benchmark`: from a suite to one result file per task and detector."""
