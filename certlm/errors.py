"""InputError is the one exception that users see; the others are caught inside certlm."""


class InputError(ValueError):
    """Invalid input. The message names the cause; the command line prints it and exits with 2."""


class UndecidedError(Exception):
    """The enclosures are too wide to decide a predicate. This does not imply that it is false."""


class OutsideDomainError(Exception):
    """Proved: no point of the enclosure lies in the domain."""


class NotRationalError(Exception):
    """Exact arithmetic cannot continue: a value is irrational or exceeds the bit limit."""


class LimitExceededError(UndecidedError):
    """Undecided at a stated limit, which more precision would not remove."""


class RankDeficiencyError(LimitExceededError):
    """Undecided because columns of F' seem linearly dependent, which balls cannot prove at any precision."""


class GraphDomainError(LimitExceededError):
    """A state is outside the domain of the graph, but possibly not outside that of the traced function."""
