"""The hypotheses: proved from the graph, or refuted by a witness. docs/theory/hypotheses.md derives each rule."""

from certlm.core.hypotheses.checker import check_hypotheses
from certlm.core.hypotheses.results import Hypotheses, HypothesisResult, Witnesses

__all__ = ["Hypotheses", "HypothesisResult", "Witnesses", "check_hypotheses"]
