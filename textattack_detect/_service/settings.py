"""What an operator chooses, and the limits that hold for every caller."""

from dataclasses import dataclass, field

from textattack_detect._defaults import SERVED_CHARACTERS, SERVED_SECONDS

MAX_TEXTS = 1000
MAX_BODY_BYTES = 4_000_000
MAX_CONNECTIONS = 1000


@dataclass(frozen=True)
class Settings:
    token: str | None = field(default=None, repr=False)
    details: bool = False
    max_characters: int = SERVED_CHARACTERS
    answer_seconds: float = SERVED_SECONDS
    arrival_seconds: float = 10
    """For a whole request to arrive."""
    stopping_seconds: float = 30
    """For the open requests, once the service is told to stop."""
    max_waiting_characters: int = 2 * MAX_BODY_BYTES
