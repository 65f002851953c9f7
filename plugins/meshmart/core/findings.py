"""What `meshmart check` has to say, one line at a time."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "failure"]
    subject: str
    text: str
    """Unless all is well, it ends with the remedy."""

    def __str__(self) -> str:
        return f"{self.level:<8} {self.subject}: {' '.join(self.text.split())}"
