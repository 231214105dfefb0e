import mine


def test_count(benchmark):
    assert benchmark(mine.count) == 1000
