"""Point estimates with confidence intervals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A proportion or score, or a difference of two, with its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Effect:
    """The size of a finding. `measure` describes the quantity that `estimate` holds."""

    measure: str
    estimate: Estimate
    p_value: float | None = None


def format_estimate(estimate: Estimate) -> str:
    """Return "0.71 (0.64 to 0.78)"."""
    return f"{estimate.value:z.2f} ({estimate.low:z.2f} to {estimate.high:z.2f})"
