"""Attach our recipes and options to TextAttack."""


def install() -> None:
    """Register the recipes and options with TextAttack.

    An installed package does this by itself. Call it where Python read no `.pth` file: under
    `python -S`, from a `PYTHONPATH` folder, or in a notebook kernel older than the install.
    """
