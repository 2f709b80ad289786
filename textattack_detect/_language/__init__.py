"""What attacks and detectors know of language: spelling, synonyms, meaning and fluency."""
