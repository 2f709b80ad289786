"""Defaults that the API and both commands share. Light enough for `--help` to import."""

DEFAULT_DETECTORS = ("mdre", "rde")
DEFAULT_FPR = 0.05
DEFAULT_REFERENCE_SIZE = 4000
# With fewer successful attacks, figures come with a warning.
FEW_ATTACKS = 30

DEFAULT_PROTOCOL = "yoo-2"
PROTOCOLS = {
    "yoo-2": "every original against every attack (Yoo et al., scenario 2)",
    "yoo-1": "attacks against as many originals of other rows (Yoo et al., scenario 1)",
    "liu": "each attack against its own original (Liu et al.)",
}
