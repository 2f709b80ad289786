"""Finds which of many texts a new one was made from, with no text kept.

`terms` and `prints` turn a text into keyed hashes, `rarity` says how usual each word is, `evidence`
weighs what two texts share, `index` finds the best of 100,000, and `profile` sets the threshold.
"""
