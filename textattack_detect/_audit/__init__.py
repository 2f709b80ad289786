"""`textattack-detect audit`: attack a classifier, fit a guard, and report on both."""
