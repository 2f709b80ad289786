"""What a user says about a classifier: its kind of head, its thresholds and what it protects."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic

from textattack_detect import _settings
from textattack_detect._defaults import HEAD_OPTIONS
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
    classes: tuple[str, ...] = ()
    """The model's classes in their order, where its outputs do not show them."""

    @pydantic.model_serializer(mode="wrap")
    def _without_unstated_classes(self, dump: Any) -> Any:
        """Leave out what stored attacks were keyed without."""
        return {key: value for key, value in dump(self).items() if value or key != "classes"}

    @classmethod
    def stated(
        cls, head: Any = None, threshold: Any = None, protect: Any = None, classes: Any = None
    ) -> "Head":
        """Check the options, as they are given in Python, a suite or a command line."""
        if isinstance(threshold, str):
            parts = (part.rpartition("=") for part in _settings.comma_list(threshold))
            threshold = {label.strip() or EVERY_LABEL: value for label, _, value in parts}
        elif not isinstance(threshold, Mapping):
            threshold = {} if threshold is None else {EVERY_LABEL: threshold}
        names = _names(classes)
        if len(names) == 1 or len({name.casefold() for name in names}) < len(names):
            raise DetectError(f"classes takes two or more different names: {', '.join(names)}.")
        values = {
            "kind": head.lower().replace("_", "-") if isinstance(head, str) else head,
            "threshold": {str(label): value for label, value in threshold.items()},
            "protect": _names(protect),
            "classes": names,
        }
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            name = "head" if error.errors()[0]["loc"] == ("kind",) else "threshold"
            raise DetectError(_settings.explained(error, name)) from None

    @classmethod
    def of_options(cls, options: object) -> "Head":
        """Check the options of a command line or of a suite's task."""
        return cls.stated(**{name: getattr(options, name) for name in HEAD_OPTIONS})

    def over(self, other: "Head") -> "Head":
        """Return this head, with whatever it leaves unsaid taken from `other`."""
        return Head(
            kind=self.kind or other.kind,
            threshold=self.threshold or other.threshold,
            protect=self.protect or other.protect,
            classes=self.classes or other.classes,
        )


def _names(given: Any) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else _settings.comma_list(str(given))
    return tuple(map(str, given))


UNSTATED = Head()
