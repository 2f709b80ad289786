"""Words, typos, synonyms and likelihoods, shared by attacks and detectors."""
