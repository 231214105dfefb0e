"""Symptom 1: matmuls whose shapes keep changing get slower after a few thousand of them."""

import random

import torch

from torchmatrix import case

COUNTS = range(3110, 3115)


def _steps(bench, counts, new_shapes):
    """Shapes come from Python's generator, so every release multiplies the same matrices."""
    numbers = bench.randn(299 * 299 + 16)
    draw = random.Random(0)
    for count in counts:
        if not new_shapes:
            draw.seed(0)
        shapes = [(draw.randint(2, 299), draw.randint(2, 299)) for _ in range(count)]
        matrices = [numbers[: rows * columns].view(rows, columns).clone() for rows, columns in shapes]

        def multiply(matrices=matrices):
            for matrix in matrices:
                product = torch.matmul(matrix, matrix.T)
            return product

        yield bench.step(multiply, work=count)


def _counts(bench):
    return [count // 30 for count in COUNTS] if bench.device.type == "cpu" else COUNTS


@case(tags=["symptom", "matmul"])
def new_shapes(bench):
    """Five steps of 3110 to 3114 new matrices, sides in 2..299, each times its transpose. A thirtieth on a CPU."""
    yield from _steps(bench, _counts(bench), new_shapes=True)


@case(tags=["symptom", "matmul"])
def repeated_shapes(bench):
    """The same loop with the same shapes in every step. If only `new_shapes` has a cliff, suspect a shape cache."""
    yield from _steps(bench, _counts(bench), new_shapes=False)


@case(devices=["cpu"], tags=["symptom", "matmul", "extra"])
def reported_size(bench):
    """`new_shapes` at its full size on a CPU too, where a round takes several seconds a column."""
    yield from _steps(bench, COUNTS, new_shapes=True)
