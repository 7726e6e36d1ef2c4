"""The certificate file. docs/reference/certificate-format.md defines each field."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from flint import arb
from msgspec import Meta

from certlm import limits
from certlm.certificate.codec.functions import decode_point
from certlm.certificate.codec.graph import StrictStruct
from certlm.certificate.codec.numbers import StoredInterval, decode_dyadic
from certlm.certificate.codec.problem import Label, StoredProblem, WorkBudget, decode_problem
from certlm.core.arithmetic.vector import Array
from certlm.core.hypotheses import Witnesses
from certlm.core.iteration.loop import Status
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.validation import validate_problem
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import InputError
from certlm.files.outputs import OutputFormat, write_output
from certlm.files.paths import check_file, prefix_errors
from certlm.files.versioned_json import JsonFormat
from certlm_lemmas import Verdict

FORMAT, VERSION = "certlm-certificate", 2
_JSON_FORMAT = JsonFormat(FORMAT, VERSION, "a certificate", "; certlm solve FILE --certificate OUT writes one")
CERTIFICATE_FORMAT = OutputFormat(_JSON_FORMAT.description, rb'\s*\{\s*"format"\s*:\s*"%s"' % FORMAT.encode())
Vector = list[str]
ConstantName = Literal["radius", "M", "c", "e0"]
RunConstantName = Literal["gamma", "c", "M"]
HypothesisName = Literal["noise", "domain", "derivative_bound", "cone", "start"]
LemmaName = Literal["range_bound", "forcing_existence", "fejer_decrease", "alpha_bound", "stopping_bound"]


class StoredState(StrictStruct):
    centre: Vector
    radius: str
    residual: StoredInterval | None


class StoredStep(StrictStruct):
    trial_alpha: str
    alpha: StoredInterval
    following: StoredState


class StoredEvidence(StrictStruct):
    radius: str | None
    cone_pair: tuple[Vector, Vector] | None
    norm_witness: tuple[Vector, Vector] | None
    outside_point: Vector | None
    lower_bound_pair: tuple[Vector, Vector] | None = None

    def decode_witnesses(self, space: HilbertSpace) -> Witnesses:
        def decode_pair(texts: tuple[Vector, Vector] | None) -> tuple[Array, Array] | None:
            return None if texts is None else (decode_point(texts[0], space), decode_point(texts[1], space))

        radius = None if self.radius is None else decode_dyadic(self.radius)
        outside = None if self.outside_point is None else decode_point(self.outside_point, space)
        pairs = decode_pair(self.cone_pair), decode_pair(self.norm_witness)
        return Witnesses(radius, *pairs, outside, decode_pair(self.lower_bound_pair))


class StoredLemma(StrictStruct):
    premises: Verdict
    conclusion: Verdict


class Theory(StrictStruct):
    evidence: StoredEvidence
    constants: dict[ConstantName, StoredInterval]
    hypotheses: dict[HypothesisName, Verdict]
    lemmas: dict[LemmaName, StoredLemma]
    bound: StoredInterval | None
    verdict: Verdict
    run_constants: dict[RunConstantName, StoredInterval] = msgspec.field(default_factory=dict)


class Certificate(StrictStruct):
    format: str
    version: int
    libraries: Annotated[dict[Label, Label], Meta(max_length=20)]
    status: Status
    index: Annotated[int, Meta(ge=0, le=limits.STEPS)]
    precision: Annotated[int, Meta(ge=2, le=limits.PRECISION)]
    tightness: str
    theory: Theory | None
    problem: StoredProblem
    start: StoredState
    steps: Annotated[list[StoredStep], Meta(max_length=limits.STEPS)]

    def get_state(self, index: int) -> StoredState:
        return self.steps[index - 1].following if index else self.start

    def read_tightness(self) -> arb:
        if not arb((1, -limits.PRECISION)) < (tightness := decode_dyadic(self.tightness)) < 1:
            raise InputError(f"tightness must lie strictly between 2**-{limits.PRECISION} and 1")
        return tightness


def save_certificate(certificate: Certificate, path: str | Path) -> None:
    data = msgspec.json.encode(certificate) + b"\n"
    with prefix_errors(f"{path} is not written, as no audit would open it"):
        if len(data) > limits.FILE_BYTES:
            raise InputError(f"it has more than {limits.FILE_BYTES} bytes, which is the limit")
        _decode_certificate(data)
    write_output(path, data, CERTIFICATE_FORMAT)


def read_certificate(path: Path) -> tuple[Certificate, CompiledProblem]:
    """The records, and their problem once it is checked. The numbers of the run are still text."""
    check_file(path, limits.FILE_BYTES)
    certificate, instance = _decode_certificate(path.read_bytes())
    validate_problem(instance)
    return certificate, instance


def _decode_certificate(data: bytes) -> tuple[Certificate, CompiledProblem]:
    certificate = _JSON_FORMAT.decode_document(data, Certificate)
    if certificate.index != len(certificate.steps):
        raise InputError(f"is corrupt: its index is {certificate.index}, but it holds {len(certificate.steps)} steps")
    problem = certificate.problem
    return certificate, decode_problem(problem, WorkBudget(len(data), certificate.precision, problem.equation))
