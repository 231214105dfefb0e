"""Effort follows doubt."""

import itertools

import pytest

from fakes.world import World, _Child, verdicts
from torchmatrix.analysis.assessment import Assessment
from torchmatrix.analysis.pair import Pair
from torchmatrix.config.settings import Settings
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Readings, Round, Sample
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.effort import allowance_s, is_worth_more
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.pace import PastRound, pace_for
from torchmatrix.stats.verdict import Judgement, Observation, judge
from torchmatrix.store.folder import RunFolder


def rounds_of(folder, name):
    return RunFolder(folder / "run").run_log().rounds["main", f"fake.{name}"]


def test_unchanged_cases_share_processes_and_a_change_is_shown_alone(tmp_path):
    cases = {"one": lambda _: 1e-4, "two": lambda _: 1e-4, "slow": lambda column: 2e-4 if column == "b" else 1e-4}
    assert verdicts(World(tmp_path, ["a", "b"], **cases).run())["slow", "b"] == "slower"
    assert [round_.shared for round_ in rounds_of(tmp_path, "one")[:6]] == [False] + [True] * 5
    assert [round_.shared for round_ in rounds_of(tmp_path, "slow")] == [False] * 4
    assert len({round_.parents for round_ in rounds_of(tmp_path, "slow")}) == 4


def test_every_case_is_looked_at_before_any_is_measured_again(tmp_path):
    world = World(tmp_path, ["a", "b"], **{f"c{n}": lambda _: 1e-4 for n in range(4)})
    world.end_the_budget_after(rounds=4)
    world.run()
    assert [len(rounds_of(tmp_path, f"c{n}")) for n in range(4)] == [1] * 4


@pytest.mark.parametrize(
    ("rounds", "centre", "awaits", "round_s", "goes_on"),
    [
        (5, 0.01, False, 100, True),
        (6, 0.01, False, 100, False),
        (6, 0.01, False, 1, True),
        (12, 0.01, False, 0.1, True),
        (12, 0.01, False, 1, False),
        (12, 0.05, False, 1, True),
        (54, 0.05, True, 100, True),
    ],
)
def test_a_doubt_is_pursued_while_that_is_cheap_or_promising(rounds, centre, awaits, round_s, goes_on):
    found = Interval(centre, centre - 0.05, centre + 0.05)
    doubt = Judgement("inconclusive", found, (centre,) * rounds, awaits, awaits, is_open=True, more_rounds=30)
    assert is_worth_more(doubt, 0.03, round_s, allowance_s(40, has_budget=False)) == goes_on
    assert is_worth_more(doubt, 0.03, round_s, allowance_s(40, has_budget=True))


def test_a_flagged_part_is_given_up_once_its_decided_case_has_had_its_time():
    def sample(total_s, phase_s):
        return Sample(parts={"total": Readings(seconds=(total_s,)), "loss": Readings(seconds=(phase_s,))})

    rounds = [
        Round(
            stage="main",
            case="c",
            kind="steady",
            parents=str(n),
            wall_s=4,
            samples={"a": sample(2, 1), "b": sample(1 + n / 1e3, phase_s)},
        )
        for n, phase_s in enumerate([1.02, 1.05, 1.05, 1.051, 1.049, 1.06])
    ]
    assessment, pair = Assessment(), Pair(RunLog(rounds), Settings(), Case(id="c", file=""), "a", "b")
    assert assessment.judgements(pair)["loss"].awaits_confirmation
    assert [assessment.is_open(pair, allowed_s) for allowed_s in (10, 100)] == [False, True]


def test_on_a_gpu_a_round_alone_waits_until_the_totals_are_decided(tmp_path):
    cases = {"one": lambda _: 1e-4, "two": lambda _: 1e-4, "slow": lambda column: 2e-4 if column == "b" else 1e-4}
    found = verdicts(World(tmp_path, ["a", "b"], **cases).run(devices=("cuda",)))
    assert (found["one", "b"], found["slow", "b"]) == ("same", "slower")
    assert [round_.shared for round_ in rounds_of(tmp_path, "one")] == [True] * 6 + [False]
    assert [round_.shared for round_ in rounds_of(tmp_path, "slow")] == [True] + [False] * 4


def test_a_change_that_shared_processes_hide_is_still_found(tmp_path):
    def hidden(column):
        rounds = RunFolder(tmp_path / "run").run_log().rounds["main", "fake.hidden"]
        return 2e-4 if column == "b" and len(rounds) >= 6 else 1e-4  # its rounds alone

    world = World(tmp_path, ["a", "b"], noise=0.0005, one=lambda _: 1e-4, hidden=hidden)  # six rounds decide
    assert verdicts(world.run(devices=("cuda",)))["hidden", "b"] == "slower"
    assert [round_.shared for round_ in rounds_of(tmp_path, "hidden")][:7] == [True] * 6 + [False]


def test_a_large_change_gets_shorter_rounds():
    def bursts(ratio):
        past = [PastRound([1e-3] * 26, [1e-3 * ratio * (0.9 + n % 5 / 20) for n in range(26)], 0.3)] * 2
        return pace_for([1e-3, 1e-3], past, 0.03).bursts

    assert bursts(2) < bursts(1) / 3


@pytest.fixture
def idle_cores(monkeypatch):
    monkeypatch.setattr("torchmatrix.measure.pool.usable_cores", lambda: 16)


def test_with_idle_cores_each_round_has_its_own_parents_and_they_set_up_side_by_side(tmp_path, idle_cores):
    cases = {"one": lambda _: 1e-4, "two": lambda _: [1e-3] * 3, "slow": lambda c: 1.06e-4 if c == "b" else 1e-4}
    world, alive = World(tmp_path, ["a", "b"], **cases), []
    world.before_reply = lambda: alive.append(world.children)
    found = verdicts(world.run(devices=("cuda",), memory_cap_bytes=10**11))
    assert found == {("one", "b"): "same", ("two", "b"): "same", ("slow", "b"): "slower"}
    assert max(alive) >= 10 and world.children == 0
    assert len({each.parents for each in rounds_of(tmp_path, "one")[:6]}) == 6
    flagging, confirming = ({each.parents for each in rounds_of(tmp_path, "slow")[at : at + 6]} for at in (0, 6))
    assert confirming and not flagging & confirming


def test_rounds_that_do_not_fit_side_by_side_set_up_one_after_the_other(tmp_path, idle_cores):
    world = World(tmp_path, ["a", "b"], one=lambda _: 1e-4, slow=lambda column: 2e-4 if column == "b" else 1e-4)
    world.gpu_room = 2
    results = world.run(devices=("cuda",), memory_cap_bytes=10**11)
    assert verdicts(results) == {("one", "b"): "same", ("slow", "b"): "slower"}
    assert not results.warnings
    assert all(each.paired for each in rounds_of(tmp_path, "one"))


@pytest.mark.parametrize(("step", "is_open"), [(2.0, False), (1.0, True)])
def test_a_slower_step_ends_the_rounds_for_a_total_in_doubt(step, is_open):
    def sample(total_s, step_s):
        return Sample(parts={"total": Readings(seconds=(total_s,)), "step": Readings(seconds=(step_s,))})

    log, case = RunLog(), Case(id="p", file="p.py")
    for at in range(6):
        samples = {"a": sample(1.0, 1.0), "b": sample(1.0 + (-1) ** at / 10, step + at / 1000)}
        log.rounds["main", "p"].append(Round(stage="main", case="p", kind="script", parents=str(at), samples=samples))
    assert Assessment().is_open(Pair(log, Settings(), case, "a", "b")) == is_open


def test_same_is_reached_between_looks_and_a_change_is_not():
    def verdict(level, rounds):
        noise = [0.012, -0.012, 0.006, -0.006, 0.009, -0.009, 0.003, -0.003, 0.0][:rounds]
        return judge(tuple(Observation(str(at // 2), level + e, level + e) for at, e in enumerate(noise)), 0.03).verdict

    assert [verdict(0.0, 6), verdict(0.0, 9), verdict(0.035, 9)] == ["inconclusive", "same", "inconclusive"]


def test_no_column_has_two_bursts_in_a_row(tmp_path, monkeypatch):
    sent, send = [], _Child.send
    monkeypatch.setattr(_Child, "send", lambda child, turn: (sent.append((child, "loops" in turn)), send(child, turn)))
    World(tmp_path, ["a", "b", "c"], one=lambda _: 1e-4).run()
    bursts = [child for child, is_burst in sent if is_burst]
    assert bursts and all(one is not other for one, other in itertools.pairwise(bursts))
