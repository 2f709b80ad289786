"""Whether an element's writing can be seen, by its CSS and its attributes."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, SelectolaxError
from tinycss2.color3 import parse_color

Declarations = dict[str, list[Any]]
"""The tokens of each property's value, without white space."""
_Colour = tuple[float, float, float]

# Matching a selector can try each choice of ancestors, so a page's rules get so many steps in all.
_MOST_STEPS = 20_000_000
_STEPS_TO_APPLY = 20
_MOST_SEARCHES = 50
_TIGHT = re.compile(r"\s*([,>+~])\s*")
_SEARCHING = re.compile(r"\s+|[~(]")
_SCREENS = ("all", "screen", "only screen")
_PIXELS = {"pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "rem": 16, "vw": 10, "vh": 8}
_USUAL_FONT = 16.0
_LEAST_FONT = 4
_LEAST_BOX = 2
_LEAST_OPACITY = 0.15
# Writing is lost in its background if no channel differs by this share.
_LEAST_CONTRAST = 0.12
_OFF_SCREEN = 500
_OFFSETS = ("left", "top", "right", "bottom", "text-indent", "margin-left", "margin-top", "margin")
_REMOVING = {"display": "none", "mso-hide": "all", "content-visibility": "hidden"}
_AS_PROPERTIES = {"color": "color", "text": "color", "bgcolor": "background"}


class Look(NamedTuple):
    """What an element passes on to its children."""

    is_removed: bool = False
    is_invisible: bool = False
    font: float = _USUAL_FONT
    colour: _Colour | None = (0, 0, 0)
    """It is None for transparent writing."""
    background: _Colour | None = (1, 1, 1)
    """It is None for a picture, on which any colour may show."""

    @property
    def is_seen(self) -> bool:
        if self.is_removed or self.is_invisible or self.font < _LEAST_FONT or not self.colour:
            return False
        channels = zip(self.colour, self.background or (), strict=False)
        return max((abs(a - b) for a, b in channels), default=1) >= _LEAST_CONTRAST

    def under(self, style: Declarations) -> "Look":
        """Return the look of a child that has this style."""
        colour, background = self.colour, self.background
        for given in filter(None, map(_colour, style.get("color", ()))):
            colour = given[:3] if given[3] >= _LEAST_OPACITY else None
        names = ("background", "background-color", "background-image")
        for token in (token for name in names for token in style.get(name, ())):
            if (given := _colour(token)) and given[3] >= _LEAST_OPACITY:
                background = given[:3]
            elif not given and token.type in ("url", "function"):
                background = None
        visibility = _keyword(style, "visibility")
        font = _length(style, "font-size", self.font)
        font = _length(style, "font", self.font) if font is None else font
        return Look(
            self.is_removed or _removes(style),
            visibility in ("hidden", "collapse") if visibility else self.is_invisible,
            self.font if font is None else font,
            colour,
            background,
        )


def sheet_styles(page: LexborHTMLParser) -> Mapping[int, Declarations]:
    """Return what the style sheets give each element, by its `mem_id`. The last rule wins."""
    found: dict[int, Declarations] = defaultdict(dict)
    sheets = "\n".join(sheet.text() for sheet in page.css("style"))
    rules, depths = _rules(sheets), dict[int, int]()
    for element in page.css("*") if rules else ():
        depths[element.mem_id] = depths.get(element.parent.mem_id if element.parent else 0, 0) + 1
    left, depth = _MOST_STEPS, max(depths.values(), default=0)
    for rule in rules:
        selector = _TIGHT.sub(r"\1", tinycss2.serialize(rule.prelude).strip())
        if (steps := _steps(selector, len(depths), depth)) > left:
            continue  # What it would hide is then judged as if it were shown.
        left -= steps
        try:
            elements = page.css(selector)
        except SelectolaxError:  # A browser skips a rule that it cannot read.
            continue
        style = _declarations(rule.content) if elements else {}
        for element in elements:
            found[element.mem_id] |= style
    return found


def style_of(attributes: Mapping[str, str | None], from_sheets: Declarations) -> Declarations:
    older = [f"{new}:{attributes[old]}" for old, new in _AS_PROPERTIES.items() if old in attributes]
    older += ["display:none"] * ("hidden" in attributes)
    older += ["background-image:url()"] * ("background" in attributes)
    own = attributes.get("style")
    return (
        (_declarations(";".join(older)) if older else {}) | from_sheets | _declarations(own or "")
    )


def _steps(selector: str, elements: int, depth: int) -> int:
    """Return a bound on the work of matching a selector against a page."""
    reach = elements if "~" in selector or "(" in selector else depth
    parts = [selector] if "(" in selector or '"' in selector else selector.split(",")
    searches = (min(len(_SEARCHING.findall(part)), _MOST_SEARCHES) for part in parts)
    ways = sum(math.comb(reach + count, count) for count in searches)
    return elements * (_STEPS_TO_APPLY + len(selector) // len(parts) * ways)


def _rules(sheet: Any) -> list[Any]:
    """Return the rules that hold on every screen."""
    found = []
    for rule in tinycss2.parse_rule_list(sheet, skip_comments=True, skip_whitespace=True):
        if rule.type == "qualified-rule":
            found.append(rule)
        elif rule.type == "at-rule" and tinycss2.serialize(rule.prelude).strip() in _SCREENS:
            found += _rules(rule.content or "")
    return found


def _declarations(content: Any) -> Declarations:
    parsed = tinycss2.parse_blocks_contents(content, skip_comments=True) if content else []
    return {
        own.lower_name: [token for token in own.value if token.type != "whitespace"]
        for own in parsed
        if own.type == "declaration"
    }


def _removes(style: Declarations) -> bool:
    def is_under(least: float, *names: str, whole: float = 1000) -> bool:
        sizes = (_length(style, name, whole) for name in names)
        return any(size is not None and size < least for size in sizes)

    is_cut = any(_keyword(style, name) in ("hidden", "clip") for name in ("overflow", "overflow-y"))
    return (
        any(_keyword(style, name) == value for name, value in _REMOVING.items())
        or is_under(_LEAST_OPACITY, "opacity", "zoom", "scale", whole=1)
        or is_under(-_OFF_SCREEN, *_OFFSETS)
        or (is_cut and is_under(_LEAST_BOX, "height", "max-height", "width", "max-width"))
        or any(
            _shrinks(token)
            for name in ("clip", "clip-path", "transform", "filter")
            for token in style.get(name, ())
            if token.type == "function"
        )
    )


def _shrinks(function: Any) -> bool:
    """Tell whether a function such as scale(0) or inset(100%) leaves nothing to see."""
    values = [token.value for token in function.arguments if hasattr(token, "int_value")]
    if not values:
        return False
    if (name := function.lower_name).startswith(("scale", "opacity", "circle")):
        return bool(min(map(abs, values)) < _LEAST_OPACITY)
    if name.startswith("translate"):
        return bool(max(map(abs, values)) > _OFF_SCREEN)
    return bool(max(values) < _LEAST_BOX if name == "rect" else name == "inset" and values[0] >= 50)


def _keyword(style: Declarations, name: str) -> str | None:
    return getattr(next(iter(style.get(name, ())), None), "lower_value", None)


def _length(style: Declarations, name: str, whole: float) -> float | None:
    """Return the first length of a property in pixels. A share is one of `whole`."""
    for token in style.get(name, ()):
        if token.type == "dimension":
            relative = token.lower_unit == "em"
            return float(token.value * (whole if relative else _PIXELS.get(token.lower_unit, 1)))
        if token.type in ("number", "percentage"):
            return float(token.value * (whole / 100 if token.type == "percentage" else 1))
    return None


def _colour(token: Any) -> Any:
    """Return red, green, blue and opacity, or None if the token is no colour."""
    found = parse_color(token)
    return None if isinstance(found, str) else found
