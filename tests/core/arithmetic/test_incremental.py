import numpy as np
from flint import arb, ctx

from certlm.core.arithmetic.incremental import IncrementalMap
from certlm.core.arithmetic.precision import use_precision


def test_nearby_vector_is_mapped_at_a_lower_precision_with_the_same_accuracy():
    precisions = []
    divide = IncrementalMap(lambda vector: precisions.append(ctx.prec) or vector / 3)
    with use_precision(400):
        values = [arb(2**50), 2**50 + arb((1, -150)), arb(7)]
        images = [divide(np.array([value]))[0] for value in values]
    with use_precision(1000):
        assert all(image.contains(value / 3) for image, value in zip(images, values, strict=True))
    assert all(image.rel_accuracy_bits() > 390 for image in images)
    assert precisions == [400, 208, 400]
