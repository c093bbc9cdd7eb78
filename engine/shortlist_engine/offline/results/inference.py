"""The statistics of an experiment. They hold however often one looks, and whenever one stops.

Intervals are asymptotic confidence sequences from a normal mixture. The check of the split is a Bayes
factor, which is a martingale too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

ERROR_RATE = 0.05  # of ever naming a winner among equal variants
FEWEST_USERS = 100  # in each group; with fewer, a mean is too far from normal

_MIXTURE_USERS = 1000  # intervals are tightest, for their size, at about eight times as many
_SKEW_ERROR_RATE = 0.001
_SKEW_PRIOR_USERS = 100


class Sample(NamedTuple):
    """One number for each user of a group."""

    users: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.users if self.users else 0.0

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / max(self.users - 1, 1)


class Comparison(NamedTuple):
    """A variant's mean against the control's."""

    difference: float
    standard_error: float  # of the difference, by Welch
    lift: float | None  # the difference as a share of the control's mean, if that is above 0
    interval: tuple[float, float] | None  # of the lift, once it has bounds
    sign: int  # 1 if the variant is shown to be better, -1 if worse, and else 0


def compare(control: Sample, variant: Sample, variants: int = 1) -> Comparison:
    """`variants` is how many are compared with this control. They share the error rate (Bonferroni)."""
    base, mean, groups = control.mean, variant.mean, (control, variant)
    standard_error = math.sqrt(sum(each.variance / max(each.users, 1) for each in groups))
    plain = Comparison(mean - base, standard_error, mean / base - 1 if base > 0 else None, None, 0)
    pooled = Sample(
        control.users + variant.users, control.total + variant.total, control.squares + variant.squares
    )
    if min(control.users, variant.users) < FEWEST_USERS:
        return plain

    # z² = (1 + n₀/n) · (2 log 1/α + log(1 + n/n₀))
    growth = pooled.users / _MIXTURE_USERS
    z_squared = (1 + 1 / growth) * (2 * math.log(variants / ERROR_RATE) + math.log1p(growth))
    # A small group that has had no rare event yet would seem to have no variance, so the pooled is a floor.
    base_margin, margin = (z_squared * max(each.variance, pooled.variance) / each.users for each in groups)
    shown = (mean - base) ** 2 > base_margin + margin
    plain = plain._replace(sign=int(math.copysign(shown, mean - base)))

    # Fieller: the ratios r with (mean − r · base)² ≤ margin + r² · base_margin. So it agrees with the sign.
    leading = base**2 - base_margin
    if base <= 0 or leading <= 0:
        return plain
    reach = math.sqrt(mean**2 * base_margin + leading * margin)
    low, high = ((mean * base + side * reach) / leading - 1 for side in (-1, 1))
    return plain._replace(interval=(max(low, -1.0), high))


def skewed(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether the groups' sizes cannot be put down to chance: a sample ratio mismatch."""
    log_factor = math.lgamma(_SKEW_PRIOR_USERS) - math.lgamma(_SKEW_PRIOR_USERS + sum(users))
    for count, share in zip(users, shares, strict=True):
        prior = _SKEW_PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor > -math.log(_SKEW_ERROR_RATE)
