"""Attack recipes and adversarial-text detectors for TextAttack."""
