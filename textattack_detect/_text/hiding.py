"""The ways in which an attacker hides text in HTML, so that a filter reads it and a person not.

Only the attacks use them. The guard reads markup by its own rules.
"""

HIDINGS = {
    "comment": "<!-- {} -->",
    "undisplayed": '<div style="display:none">{}</div>',
    "tiny": '<span style="font-size:0px">{}</span>',
    "white": '<span style="color:#fff;background:#fff">{}</span>',
    "off-screen": '<div style="position:absolute;left:-9999px">{}</div>',
    "attribute": '<span title="{}"></span>',
}
_INERT = str.maketrans('<>"', "()'")


def inert(text: str) -> str:
    """Return the text without the characters that could end its hiding place."""
    return text.translate(_INERT)


def hidden(text: str, way: str) -> str:
    return HIDINGS[way].format(inert(text))
