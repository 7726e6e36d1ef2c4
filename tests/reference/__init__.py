"""The method in plain mpmath, sharing no code with certlm. `arguments` holds the keywords of `certlm.Problem`."""

from tests.reference.dual import OutsideDomain, Unresolved
from tests.reference.iteration import Orbit, compute_converged_orbit, compute_orbit
from tests.reference.model import Model, evaluate, to_fraction

__all__ = [
    "Model",
    "Orbit",
    "OutsideDomain",
    "Unresolved",
    "compute_converged_orbit",
    "compute_orbit",
    "evaluate",
    "to_fraction",
]
