"""TextAttack 0.3.11 ships without a table that its homoglyph swap opens, so `textbugger` fails."""

import functools
from typing import Any, NoReturn

from textattack_detect._errors import DetectError


def spare_the_table(swap_class: Any) -> None:
    """The swap's words come from another table. Only `bad-characters` reads the missing one."""
    stock = swap_class.__init__

    @functools.wraps(stock)
    def construct(swap: Any, *arguments: Any, **options: Any) -> None:
        try:
            stock(swap, *arguments, **options)
        except FileNotFoundError as error:  # Reading it is the constructor's last step.
            swap._get_glyph_map = functools.partial(_refuse, error.filename)

    swap_class.__init__ = construct


def _refuse(path: str, _text: Any) -> NoReturn:
    raise DetectError(
        f"this attack needs {path}, which TextAttack was installed without. Copy it there from "
        "TextAttack's source."
    )
