import pytest

from fakes.world import World, verdicts
from torchmatrix.errors import InputError
from torchmatrix.jobs.shards.merging import merge


@pytest.fixture
def world(tmp_path):
    cases = {f"c{n}": (lambda column, n=n: 2e-4 if column == "b" and n % 2 else 1e-4) for n in range(5)}
    return World(tmp_path, ["a", "b"], **cases)


def shard(world, number, of=2, **options):
    name = f"shard-{len(list(world.folder.iterdir()))}"
    world.run(out=name, shard=(number, of), **options)
    return world.folder / name


@pytest.mark.parametrize("count", [2, 7])
def test_merged_shards_equal_a_whole_run(world, count, monkeypatch):
    paths = []
    for number in range(count, 0, -1):
        monkeypatch.setattr("platform.node", lambda number=number: f"node{number}")
        paths.append(shard(world, number, count))
    merged, whole = merge(paths, str(world.folder / "merged"), False).findings.results, world.run()
    assert verdicts(merged) == verdicts(whole)
    assert [(cell.case, cell.column) for cell in merged.cells] == [(cell.case, cell.column) for cell in whole.cells]
    assert [case.host for case in merged.cases[:2]] == ["node1", "node2"]
    assert merged.complete


def test_missing_repeated_and_mismatched_shards_are_named(world):
    one, out = shard(world, 1), str(world.folder / "merged")
    for paths, words in (
        ([one], "shard 2/2 is missing"),
        ([one, shard(world, 1)], "shard 1/2 is repeated"),
        ([one, shard(world, 2, 3)], "the number of shards"),
        ([one, shard(world, 2, threshold_percent=9)], "their thresholds"),
        ([one, shard(world, 2, select=("c1", "c2"))], "their cases"),
    ):
        with pytest.raises(InputError, match=words):
            merge(paths, out, False)
    partial = merge([one], out, True).findings.results
    assert not partial.complete
    assert "shard 2/2 is missing" in partial.warnings[0]


def test_a_column_that_failed_in_one_shard_costs_only_that_shard(world):
    one = shard(world, 1)
    world.unbuildable = {"b"}
    results = merge([one, shard(world, 2)], str(world.folder / "merged"), False).findings.results
    assert [cell.case for cell in results.cells if cell.status == "failed"] == ["fake.c1", "fake.c3"]
    assert len(verdicts(results)) == 3
