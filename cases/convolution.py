"""Convolutions, and the cliff where oneDNN's cache of prepared kernels overflows."""

from torch.nn import functional

from torchmatrix import case


@case(tags=["convolution"])
def conv2d(bench):
    """3x3 with 32 channels."""
    images, weight = bench.randn(4, 32, 28, 28), bench.randn(32, 32, 3, 3)
    return lambda: functional.conv2d(images, weight, padding=1)


@case(tags=["convolution", "extra"])
def depthwise(bench):
    """3x3 with a group for each channel."""
    images, weight = bench.randn(4, 64, 28, 28), bench.randn(64, 1, 3, 3)
    return lambda: functional.conv2d(images, weight, padding=1, groups=64)


@case(tags=["convolution", "extra"])
def transposed(bench):
    """4x4 that doubles the resolution."""
    images, weight = bench.randn(4, 32, 14, 14), bench.randn(32, 16, 4, 4)
    return lambda: functional.conv_transpose2d(images, weight, stride=2, padding=1)


@case(devices=["cpu"], tags=["convolution", "cliff", "extra"])
def many_sizes(bench):
    """A 3x3 convolution (batch 2, 16 channels) cycling through more and more input sizes.

    The cost of a call jumps once the sizes no longer fit in ONEDNN_PRIMITIVE_CACHE_CAPACITY.
    """
    weight = bench.randn(16, 16, 3, 3)
    sizes = [(height, width) for height in range(8, 30) for width in range(8, 30)]
    bench.rng.shuffle(sizes)
    numbers = bench.randn(2 * 16 * 30 * 30)
    images = [numbers[: 2 * 16 * height * width].view(2, 16, height, width) for height, width in sizes]
    timed = 40

    def convolve(batch):
        return [functional.conv2d(image, weight, padding=1) for image in batch][-1]

    convolve(images[:timed])
    for count in (50, 100, 200, 400, 420, 440):
        # Every step times the same sizes; the rest of the cycle passes untimed.
        convolve(images[timed:count])
        yield bench.step(lambda: convolve(images[:timed]), work=timed)
