"""Claimed enclosures of the constants of a run against the proved ones."""

from collections.abc import Iterator

from certlm.core.verdicts.claims import Bounds, Claim, check_interval_claim
from certlm.core.verdicts.run_constants import RunConstants


def check_run_constant_claims(claimed: dict[str, Bounds], actual: RunConstants, same_run: bool) -> Iterator[Claim]:
    """The constants of a shorter or longer run neither confirm nor refute a claim."""
    for name, bounds in claimed.items():
        yield Claim(
            "constant", f"{name}_run", check_interval_claim(getattr(actual, name) if same_run else None, bounds)
        )
