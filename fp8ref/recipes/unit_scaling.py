"""The formats of Graphcore's unit-scaling library."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ..codec.seeds import RandomLike
from ..formats import Format
from ..formats.arguments import as_choice, as_integer
from ..training.casts import Cast
from ..training.unit_formats import lost_bits, unit_cast

__all__ = ["FPFormat"]


@dataclass(frozen=True)
class FPFormat:
    """A saturating format whose codes are all finite, with a bias one more than IEEE's.

    `rounding` is "stochastic" or "nearest", whose ties go toward zero. `srbits` is the width of the
    random integers; 0 stands for all the bits that a float32 loses.

    >>> FPFormat(4, 3, "nearest").quantise([1.1875, 1000])
    array([  1.125, 240.   ])
    """

    exponent_bits: int
    mantissa_bits: int
    rounding: str = "stochastic"
    srbits: int = 0

    def __post_init__(self) -> None:
        fields = vars(self)  # frozen, so ordinary assignment would be refused
        fields["rounding"] = as_choice("rounding", self.rounding, ("stochastic", "nearest"))
        if as_integer("exponent_bits", self.exponent_bits) < 2:
            raise ValueError(
                f"an FPFormat needs at least 2 exponent bits, not {self.exponent_bits}"
            )
        if self.rounding == "stochastic":
            fields["srbits"] = self.srbits or lost_bits(self.mantissa_bits)
        elif self.srbits:
            raise ValueError("srbits is only for stochastic rounding")
        fields["_cast"] = unit_cast(
            self.exponent_bits, self.mantissa_bits, self.rounding, self.srbits
        )

    def __str__(self) -> str:
        suffix = "SR" if self.rounding == "stochastic" else "RN"
        return f"E{self.exponent_bits}M{self.mantissa_bits}-{suffix}"

    @property
    def cast(self) -> Cast:
        cast: Cast = vars(self)["_cast"]
        return cast

    @property
    def _format(self) -> Format:
        assert isinstance(self.cast.fmt, Format)
        return self.cast.fmt

    @property
    def bits(self) -> int:
        return self._format.bits

    @property
    def max_absolute_value(self) -> float:
        return self._format.max

    @property
    def min_absolute_normal(self) -> float:
        return self._format.smallest_normal

    @property
    def min_absolute_subnormal(self) -> float:
        return self._format.smallest_subnormal

    def quantise(self, x: Any, random: ArrayLike | None = None, *, rng: RandomLike = None) -> Any:
        """An array or a torch tensor, with no gradient. `random` holds integers of `srbits` bits;
        without it or `rng`, a tensor's come from torch's generator."""
        if not hasattr(x, "detach"):
            return self.cast(x, rng, random)
        from ..torch.casts import cast_tensor

        return cast_tensor(x, self.cast, rng, random)

    def quantise_fwd(self, x: Any) -> Any:
        """Quantises a torch tensor, and leaves its gradient alone."""
        from ..torch import quantize_forward

        return quantize_forward(x, self)

    def quantise_bwd(self, x: Any) -> Any:
        """Quantises a torch tensor's gradient, and leaves its value alone."""
        from ..torch import quantize_backward

        return quantize_backward(x, self)
