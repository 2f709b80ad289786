"""What a user says about a classifier: its kind of head, its thresholds and what it protects."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic

from textattack_detect import _settings
from textattack_detect._errors import DetectError

Kind = Literal["single-label", "multi-label", "one-logit"]
_Share = Annotated[float, pydantic.Field(gt=0, lt=1)]
EVERY_LABEL = "*"


class Head(pydantic.BaseModel, frozen=True, extra="forbid"):
    kind: Kind | None = None
    """With None, the model's config or its outputs tell the kind."""
    threshold: dict[str, _Share] = {}
    """The probability from which each label applies. `EVERY_LABEL` is the key for all of them."""
    protect: tuple[str, ...] = ()
    """The names or numbers of the classes that an attacker wants to escape."""

    @classmethod
    def stated(cls, head: Any = None, threshold: Any = None, protect: Any = None) -> "Head":
        """Check the three options, as they are given in Python, a suite or a command line."""
        if isinstance(threshold, str):
            parts = (part.rpartition("=") for part in _settings.comma_list(threshold))
            threshold = {label.strip() or EVERY_LABEL: value for label, _, value in parts}
        elif not isinstance(threshold, Mapping):
            threshold = {} if threshold is None else {EVERY_LABEL: threshold}
        if protect is not None and (isinstance(protect, str) or not isinstance(protect, Iterable)):
            protect = _settings.comma_list(str(protect))
        values = {
            "kind": head.lower().replace("_", "-") if isinstance(head, str) else head,
            "threshold": {str(label): value for label, value in threshold.items()},
            "protect": () if protect is None else tuple(map(str, protect)),
        }
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            name = "head" if error.errors()[0]["loc"] == ("kind",) else "threshold"
            raise DetectError(_settings.explained(error, name)) from None

    def over(self, other: "Head") -> "Head":
        """Return this head, with whatever it leaves unsaid taken from `other`."""
        return Head(
            kind=self.kind or other.kind,
            threshold=self.threshold or other.threshold,
            protect=self.protect or other.protect,
        )


UNSTATED = Head()
