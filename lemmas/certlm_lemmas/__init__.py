"""Checkers for the five lemmas behind the regularizing Levenberg-Marquardt method."""

from certlm_lemmas.constants import Constants
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Check, Link, Verdict, combine

__all__ = ["Check", "Constants", "Link", "Step", "Verdict", "combine"]
