"""The papers that tables cite, and where to read them."""

import re

_ARXIV, _ACL = "https://arxiv.org/abs/", "https://aclanthology.org/"
_ADDRESSES = {
    "Alzantot et al. 2018": _ARXIV + "1804.07998",
    "Devineau & Majka 2023": "https://github.com/Adrien-Mcode/Text-adversarial-attack-NLP3A",
    "Gao et al. 2018": _ARXIV + "1801.04354",
    "Garg & Ramakrishnan 2020": _ARXIV + "2004.01970",
    "Hendrycks & Gimpel 2017": _ARXIV + "1610.02136",
    "Jin et al. 2020": _ARXIV + "1907.11932",
    "Lee et al. 2018": _ARXIV + "1807.03888",
    "Li et al. 2019": _ARXIV + "1812.05271",
    "Li et al. 2020": _ARXIV + "2004.09984",
    "Liu et al. 2022": _ARXIV + "2204.13853",
    "Ma et al. 2018": _ARXIV + "1801.02613",
    "Moon et al. 2022": "https://github.com/Han8931/grad_mask_detection",
    "Mozes et al. 2021": _ARXIV + "2004.05887",
    "Pruthi et al. 2019": _ARXIV + "1905.11268",
    "Ren et al. 2019": _ACL + "P19-1103/",
    "Ribeiro et al. 2018": _ACL + "P18-1079/",
    "Ye et al. 2023": _ARXIV + "2303.10430",
    "Yoo et al. 2022": _ARXIV + "2203.01677",
    "Zhou et al. 2019": _ARXIV + "1909.03084",
}
_CITATION = re.compile(r"(\w+ (?:et al\.|& \w+) (?:\d{4}|\(\d{4}\))|https://[\w./#?=%-]*[\w/])")


def cited(text: str) -> list[tuple[str, str]]:
    """The text in pieces, each with its address if it is a known paper or an https address."""
    return [(piece, _address(piece)) for piece in _CITATION.split(text) if piece]


def _address(piece: str) -> str:
    if piece.startswith("https://") and _CITATION.fullmatch(piece):
        return piece
    return _ADDRESSES.get(re.sub(r"[()]", "", piece), "")
