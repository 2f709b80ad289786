"""TextAttack recipes. Each has `build(model_wrapper, **settings)`."""

import lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, because every
# `import textattack` registers the recipes and few runs use them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
