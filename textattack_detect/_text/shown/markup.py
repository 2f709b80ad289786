"""The words that a browser shows of some HTML, and those that it does not."""

import html
import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from textattack_detect._text.shown import styles

# The parser's time grows with the square of these on crafted input. Long mails stay within them.
MAX_CHARACTERS = 200_000
MAX_TAGS = 10_000
_MOST_REOPENED = 100_000

_FORMATTING = "a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_BLOCKS = (
    "address|article|aside|blockquote|br|caption|center|dd|details|div|dl|dt|fieldset|figcaption|"
    "figure|footer|form|h[1-6]|header|hr|li|main|nav|ol|option|p|pre|section|summary|table|td|th|"
    "tr|ul"
)
_UNSHOWN = (
    "audio|canvas|datalist|desc|head|iframe|metadata|noembed|noframes|noscript|object|rp|script|"
    "style|template|title|video"
)
_OTHERS = "body|html|img|input|link|meta|span|wbr"
_KNOWN = re.compile(f"{_FORMATTING}|{_BLOCKS}|{_UNSHOWN}|{_OTHERS}")
_IS_BLOCK, _IS_UNSHOWN = re.compile(_BLOCKS).fullmatch, re.compile(_UNSHOWN).fullmatch
_OPENING = re.compile(
    r"<(?:([!?])|/?([a-z][a-z\d:-]*+)(?=[\s/>])(?=([^<>]*+)(>)?))?", re.IGNORECASE
)
_CLOSED = re.compile(r"</([a-z][a-z\d:-]*+)\s*+>", re.IGNORECASE)
_FORMATTING_TAG = re.compile(rf"<(/?)(?:{_FORMATTING})[\s/>]", re.IGNORECASE)
_ENTITY = re.compile(r"&#\d{1,9};?|&#[xX][\da-fA-F]{1,8};?|&\w{2,32};")
_DATA = re.compile(r";base64,[\w+/=]{100,}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPACE = re.compile(r"[ \t\r\f\xa0]+")
_BREAK = re.compile(r" ?\n[ \n]*")
_TECHNICAL = re.compile("style|class|id|dir|lang|rel|charset|type|v?align|target|http-equiv")


class TooComplex(Exception):
    pass


def rendered(text: str) -> tuple[str, list[str]]:
    """Return what is shown and the pieces that are not. A text with no tags keeps its layout."""
    source = _with_plain_brackets(_DATA.sub("", text)) if "<" in text else ""
    if not (tags := source.count("<")):
        return _ENTITY.sub(lambda found: html.unescape(found[0]), text), []
    unclosed = sum(-1 if slash else 1 for slash in _FORMATTING_TAG.findall(source))
    if len(source) > MAX_CHARACTERS or tags > MAX_TAGS or unclosed * tags > _MOST_REOPENED:
        raise TooComplex
    try:
        seen, unseen = _walked(LexborHTMLParser(_SURROGATE.sub("\ufffd", source)))
    except RecursionError:  # The CSS has brackets within brackets without end.
        raise TooComplex from None
    return _BREAK.sub("\n", _SPACE.sub(" ", "".join(seen))).strip(), list(filter(str.strip, unseen))


def _with_plain_brackets(text: str) -> str:
    """Escape each < that opens no tag, since people also put plain words in angle brackets."""
    closed = {name.lower() for name in _CLOSED.findall(text)}
    last_end, last_comment_end = text.rfind(">"), text.rfind("-->")

    def is_tag(found: re.Match[str]) -> bool:
        if found[1]:
            is_comment = text.startswith("--", found.end())
            return found.start() < (last_comment_end if is_comment else last_end)
        if not found[2] or found.start() > last_end:
            return False
        is_bare = found[4] and len(found[3].strip(" /").split()) < 2
        name = found[2].lower()
        return bool(name in closed or "=" in found[3] or (is_bare and _KNOWN.fullmatch(name)))

    return _OPENING.sub(lambda own: own[0] if is_tag(own) else "&lt;" + own[0][1:], text)


def _walked(page: LexborHTMLParser) -> tuple[list[str], list[str]]:
    from_sheets = styles.sheet_styles(page)
    seen: list[str] = []
    unseen: list[str] = []
    assert page.root is not None
    # A string in the stack is the break that follows a block.
    waiting: list[tuple[LexborNode | str | None, styles.Look]] = [(page.root.parent, styles.Look())]
    while waiting:
        node, look = waiting.pop()
        if node is None or isinstance(node, str):
            seen.append(node or "")
        elif node.is_text_node:
            (seen if look.is_seen else unseen).append(node.text_content or "")
        elif node.is_comment_node:
            unseen.append(node.comment_content or "")
        else:
            name, attributes = node.tag or "", node.attributes if node.is_element_node else {}
            unseen += [v or k for k, v in attributes.items() if not _TECHNICAL.fullmatch(k)]
            look = look.under(styles.style_of(attributes, from_sheets.get(node.mem_id, {})))
            if _IS_UNSHOWN(name) or (name == "dialog" and "open" not in attributes):
                look = look._replace(is_removed=True)
            if _IS_BLOCK(name) and not look.is_removed:
                seen.append("\n")
                waiting.append(("\n", look))
            folded = look._replace(is_removed=True) if _is_folded(name, attributes) else look
            children = [] if name == "style" else list(node.iter(include_text=True))
            waiting += [(own, look if own.tag == "summary" else folded) for own in children[::-1]]
            if name == "template":
                unseen.append(node.html or "")
    return seen, unseen


def _is_folded(name: str, attributes: dict[str, str | None]) -> bool:
    return name == "details" and "open" not in attributes
