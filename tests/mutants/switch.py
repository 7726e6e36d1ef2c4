"""The active mutant. The instrumented source calls `is_active` at every mutation site."""

import os

active_mutant = os.environ.get("CERTLM_MUTANT")
reached_mutants = set()


def is_active(name):
    reached_mutants.add(name)
    return name == active_mutant
