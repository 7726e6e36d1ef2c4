"""Witnesses on L2 and H1: x0 plus combinations of cosines, and the states of the run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations_with_replacement, pairwise

import numpy as np
from flint import arb, ctx, fmpq

from certlm.core.arithmetic.vector import Array, BallVector, create_object_array, get_midpoints, to_element_array
from certlm.core.hypotheses.witnesses import bound_cone_ratio, validate_witness
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.functions.composition import compose_model
from certlm.core.spaces.functions.model import create_identity
from certlm.core.spaces.functions.sobolev import apply_riesz_map
from certlm.core.spaces.functions.space import FunctionSpace, SobolevSpace
from certlm.search.cone_search import EVALUATION_ERRORS, Pair
from certlm.search.witness_search import WitnessSearch

_FREQUENCIES = (0, 1, 2, 6, 32)
_MAX_BASIS_SIZE, _L2_BASIS_SIZE = 33, 8  # cosines among which a null direction is sought, for a finite Y and for L2
_TRIAL_COUNT, _PRECISION = 12, 48


class FunctionWitnessSearch(WitnessSearch):
    def __init__(self, instance: CompiledProblem, extent: arb) -> None:
        super().__init__(instance, extent)
        self.origin, self.trial_count = get_midpoints(self.X.enclose_unit_ball(self.context)), _TRIAL_COUNT

    @cached_property
    def _waves(self) -> list[Array]:
        return self._create_waves(_FREQUENCIES)

    def _create_waves(self, frequencies: Iterable[int]) -> list[Array]:
        assert isinstance(self.X, FunctionSpace)
        partition = self.X.partition
        with ctx.workprec(24):
            angle = (create_identity(partition) - partition.breakpoints[0]) * (arb.pi() / partition.length)
            waves = [compose_model("cos", (angle * frequency).mid()).mid() for frequency in frequencies]
            elements = map(apply_riesz_map, waves) if isinstance(self.X, SobolevSpace) else waves
            vectors = [create_object_array([element.mid()]) for element in elements]
        return list(map(self.normalize_vector, vectors))

    def sample_direction(self) -> Array:
        terms = (wave * self.random.normal() for wave in self._waves[:-1])
        return self.normalize_vector(sum(terms, self.origin))

    def list_directions(self) -> list[Array]:
        return [*self._waves, *(-wave for wave in self._waves)]

    def find_outside_point(self) -> Array | None:
        mixtures = [self.normalize_vector(self._waves[0] * a + self._waves[1] * b) for a in (1, -1) for b in (1, -1)]
        return next(filter(self.is_outside, map(self.to_point, self.list_directions() + mixtures)), None)

    def find_best_pair(
        self, states: Sequence[BallVector], target: arb | None
    ) -> tuple[tuple[Array, Array] | None, fmpq]:
        """The best pair and its proved cone ratio. Pairs off the run are tried only while `target` is not exceeded."""
        x0, x_true = self.context[self.instance.x0], self.instance.x_true
        ends = [self.context[x_true]] if x_true is not None else states[-1:]
        offsets = [self.clip_to_ball(to_element_array(point) - x0) for point in (*states[:2], *ends)]
        pairs = [*pairwise(offsets), *((offset, self.origin) for offset in offsets[-1:])]
        best_pair, best_ratio = None, fmpq(0)
        for index, (first, second) in enumerate(
            chain(pairs, () if target is None else self._generate_off_run_pairs()), 1
        ):
            points = self.to_point(first), self.to_point(second)
            x, z = (validate_witness(self.instance, point) for point in points)
            with ctx.workprec(_PRECISION):
                if x and z and (ratio := bound_cone_ratio(self.instance, x, z, self.context)) > best_ratio:
                    best_pair, best_ratio = points, ratio
            if target is not None and index >= len(pairs) and best_ratio > target:
                break
        return best_pair, best_ratio

    def _generate_off_run_pairs(self) -> Iterator[Pair]:
        yield from ((wave * sign, wave * -sign) for wave in self._waves[::-1] for sign in (1, -1))
        with suppress(*EVALUATION_ERRORS):
            # If F'(x0) d = 0, the remainder is all of F(x0) - F(x0 + d), so the cone ratio is 1 / |d|.
            direction = self._find_null_direction()
            yield from ((self.origin, direction * length) for length in (0.125, 0.875))

    def _find_null_direction(self) -> Array:
        """The unit combination of the first cosines on which F'(x0) is smallest."""
        instance, is_finite = self.instance, not isinstance(self.Y, FunctionSpace)
        waves = self._create_waves(range(min(self.Y.size + 1, _MAX_BASIS_SIZE) if is_finite else _L2_BASIS_SIZE))
        at_start = self.context.bind_variables({instance.x: self.context[instance.x0]})
        images = [at_start.evaluate_direction(instance.derivative, instance.v, wave) for wave in waves]
        gram = np.zeros((len(waves), len(waves)))
        for i, j in combinations_with_replacement(range(len(waves)), 2):
            gram[j, i] = float(self.Y.dot(self.context, images[i], images[j]))
        weights = np.linalg.eigh(gram).eigenvectors[:, 0].tolist()
        return self.normalize_vector(
            sum((wave * weight for wave, weight in zip(waves, weights, strict=True)), self.origin)
        )
