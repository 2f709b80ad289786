"""Which clean texts a log's attacks are set against."""

from collections import Counter
from collections.abc import Callable

from textattack_detect._evaluation.cases import Case
from textattack_detect._text import digest, group_key

Sample = tuple[list[Case], list[Case]]
"""Clean texts and attacks."""


def _yoo_2(originals: list[Case], attacks: list[Case], _seed: int) -> Sample:
    return originals, attacks


def _liu(originals: list[Case], attacks: list[Case], _seed: int) -> Sample:
    twins = {case.text: case for case in originals}
    return [twins[case.original] for case in attacks], attacks


def _yoo_1(originals: list[Case], attacks: list[Case], seed: int) -> Sample:
    """Cut the shuffled originals where the attacks before the cut balance the texts after it."""

    def place(case: Case) -> int:
        return digest("yoo-1", str(seed), group_key(case.original))

    clean_at, attacks_at = Counter(map(place, originals)), Counter(map(place, attacks))
    size, before, after = 0, 0, len(originals)
    for cut in sorted(clean_at):
        before, after = before + attacks_at[cut], after - clean_at[cut]
        size = max(size, min(before, after))
    return sorted(originals, key=place, reverse=True)[:size], sorted(attacks, key=place)[:size]


SAMPLERS: dict[str, Callable[[list[Case], list[Case], int], Sample]] = {
    "yoo-2": _yoo_2,
    "yoo-1": _yoo_1,
    "liu": _liu,
}
