"""The kinds of number that config keys take."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Bounds:
    least: float | None = None
    above: float | None = None
    most: float | None = None


Count = Annotated[int, Bounds(least=1, most=10**15)]
CountOrZero = Annotated[int, Bounds(least=0, most=10**15)]
Size = Annotated[int, Bounds(least=1, most=65_536)]
Positive = Annotated[float, Bounds(above=0)]
NonNegative = Annotated[float, Bounds(least=0)]
Fraction = Annotated[float, Bounds(least=0, most=1)]
Rate = Annotated[float, Bounds(above=0, most=1)]
Seconds = Annotated[float, Bounds(above=0, most=10**9)]
