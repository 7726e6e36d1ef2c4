"""Shortcuts for solving a problem and checking its hypotheses."""

import certlm
from certlm.core.hypotheses import check_hypotheses
from certlm.search.witness_search import find_witnesses


def check_problem_hypotheses(problem):
    return check_hypotheses(problem.instance, find_witnesses(problem.instance))


def get_status_and_index(arguments, max_precision=256):
    run = certlm.solve(certlm.Problem(**arguments), max_precision=max_precision)
    return run.status, run.index
