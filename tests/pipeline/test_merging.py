"""The replies of several processes are merged, and their steps are paired."""

from torchmatrix.measure.workers.merging import merged
from torchmatrix.questions.result.tracks import FOLLOWER, LEADER, Tracks


def ended(name, **more):
    return {"name": name, "started_s": 0.0, "done": True, **more}


def test_a_step_is_the_slowest_processs_and_no_wait_counts_twice():
    waiting = [ended("a", steps_s=[5, 1, 3, 1, 3]), ended("b", steps_s=[6, 3, 1, 3, 1])]
    assert sum(merged(ended(""), waiting, None, "step")["steps_s"]) == 5 + 8
    uneven = [ended("a", steps_s=[5, 1, 1, 1]), ended("b", steps_s=[5, 4, 4])]
    assert merged(ended(""), uneven, None, "step")["steps_s"] == [5, 4, 4, 1]


def test_imports_side_by_side_are_taken_off_the_total_once():
    others = [ended(str(at), span_s=(at, at + 5), own_import_s=3) for at in (0, 1, 10)]
    whole = merged(ended("", seconds=20, import_s=0), others, None, "")
    assert (whole["seconds"], whole["import_s"]) == (13, 7)


def test_a_leaders_process_waits_until_its_late_partner_has_read_its_step():
    tracks, orders = Tracks(), ["first", "second"]
    a, b = ({"name": name, "watched": {"lockstep": {"measured": []}}} for name in "ab")
    tracks.note(LEADER, {"arrivals": [a, b]})
    tracks.note(FOLLOWER, {"arrivals": [a]})
    assert tracks.lags
    assert tracks.orders(LEADER, orders, True) == {"*": {"lockstep": "first"}, "a": {"lockstep": "second"}, "b": None}
    assert tracks.orders(FOLLOWER, orders, True)["a"] is None


def test_a_process_keeps_its_number_when_an_earlier_one_is_still_starting():
    failed = ended("train#2", error="wrong", steps_s=[1, 1])
    assert merged(ended(""), [failed], failed, "step")["process"] == 2
