"""Which passes of a loop are taken, with the real marking and a function in place of a model."""

import ast
import textwrap

import pytest

from torchmatrix.worker.late import marking, shortening


@pytest.fixture
def run(monkeypatch):
    def run(source):
        seen = []
        shortener = shortening.Shortener(2, "", lambda: shortener.calls)
        monkeypatch.setattr(shortening.hooks, "shortener", shortener)

        def model():
            shortener.note_update()
            assert shortener.calls < 200

        marking.mark(tree := ast.parse(textwrap.dedent(source)), "program.py", shortener)
        exec(compile(ast.fix_missing_locations(tree), "program.py", "exec"), {"model": model, "see": seen.append})
        return seen, shortener.work.steps

    return run


def test_a_rare_branch_is_taken_at_its_own_step(run):
    seen, steps = run("""
        for step in range(1, 2_000_001):
            model()
            if step % 300_000 == 0:
                see(step)
        see(step)
    """)
    assert (seen, steps) == ([300_000, 1_800_000, 2_000_000], 2_000_000)


def test_a_branch_that_the_whole_run_never_takes_is_not_taken(run):
    seen, _ = run("""
        for step in range(1, 5000, 2):
            model()
            if step % 10**9 == 0 or step % 100 == 0 or step > 6000:
                see(step)
    """)
    assert seen == []


def test_the_counter_of_a_while_loop_jumps_to_each_event_and_to_the_exit(run):
    seen, _ = run("""
        done = 0
        while True:
            if done % 2000 == 0 and done > 5000:
                see("evaluated")
            model()
            done += 1
            if done > 600_000:
                break
        see(done)
    """)
    assert seen == ["evaluated", 600_001]


def test_a_counter_runs_on_through_epochs_and_functions(run):
    seen, steps = run("""
        class Trainer:
            step = 0
            def one(self):
                model()
                self.step += 1
                if self.step % 5000 == 0:
                    see(self.step)
        trainer = Trainer()
        for epoch in range(90):
            for number, batch in enumerate([None] * 938):
                trainer.one()
            if epoch == 89:
                see("last")
        see(trainer.step)
    """)
    assert seen[0] == 5000 and seen[-2:] == ["last", 90 * 938] and steps == 90 * 938


def test_an_inner_loop_that_has_run_before_still_reaches_its_tests(run):
    seen, steps = run("""
        for epoch in range(50):
            for number in range(1000):
                model()
                if (1000 * epoch + number) % 7777 == 0 and epoch > 0:
                    see(1000 * epoch + number)
                if number == 999 and epoch == 49:
                    see("last")
    """)
    assert (seen[0], seen[-1], steps) == (7777, "last", 50_000)


def test_milestones_and_other_remainders_are_reached(run):
    seen, _ = run("""
        for number, start in enumerate(range(0, 10**6, 35)):
            model()
            if number in (300, 7000):
                see(number)
            if start % 9999 == 17:
                see("remainder")
    """)
    assert {300, 7000, "remainder"} <= set(seen)


@pytest.mark.parametrize("head", ["while True", "for _ in iter(int, 1)", "for _ in __import__('itertools').count()"])
def test_a_loop_without_an_end_is_left(run, head):
    assert run(f"{head}:\n    model()\nsee('after')")[0] == ["after"]


def test_loops_over_data_and_over_names_run_whole(run):
    seen, _ = run("""
        rows = [str(each) for each in range(1000)]
        for each in range(1000):
            rows.append(str(each))
        for task in "abcdefg":
            model()
            see(task)
        see(len(rows))
    """)
    assert seen == [*"abcdefg", 2000]
