# The public names. Type checkers read this file, and so does lazy_loader in __init__.py.

from ._alzantot import AlzantotTXL as AlzantotTXL
from ._charmer import Charmer as Charmer
from ._disguise import Disguise as Disguise
from ._padding import Padding as Padding
from ._pruthi import PruthiGreedy as PruthiGreedy
from ._pruthi import PruthiRandom as PruthiRandom
from ._registry import build as build
from ._retry import Retry as Retry
from ._rewrite import Rewrite as Rewrite
from ._sea import SEA as SEA
from ._variants import harder as harder
from ._variants import with_quick_victim as with_quick_victim
from ._victim import wrap as wrap
