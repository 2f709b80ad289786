"""Attack recipes and adversarial-text detectors for TextAttack.

The public interface is the names here and those of `detectors` and `recipes`. They are
imported on first use, so that `import textattack_detect` loads neither torch nor TextAttack.
"""

import lazy_loader

# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
