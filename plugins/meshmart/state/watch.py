"""What the live loop remembers of a table that it polls."""

from pydantic import BaseModel


class Watch(BaseModel):
    pass
