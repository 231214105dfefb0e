"""The rules that decide whether two columns printed the same, on plain text."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from torchmatrix.questions.result.printed import Line, compare_printed

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
values = st.floats(0.1, 1e4) | st.floats(-1e4, -0.1)
forms = st.sampled_from(
    ["loss {:.4f}", "val_acc={:.5f}", "epoch 3 | perplexity {:9.4f} |", "tensor([{:.4f}, 2.0000])", "score: {:.4e}."]
)
results = st.lists(st.tuples(forms, values), min_size=1, max_size=8)
speeds = st.sampled_from(
    ["took {:.2f}", "{:.1f} ms", "{:.0f} tokens/s", "elapsed: {:.3f}", "{:.2f}s/it", "mem {:.0f}", "{:.1f} GiB"]
)
texts = st.lists(st.text(st.sampled_from("0123456789.e-+ :,|naifls=") | st.characters(), max_size=20), max_size=6)


def lines(printed):
    return [Line(text, step) for step, text in enumerate(printed)]


def written(rows, factor=1.0, at=None):
    return lines(form.format(value * factor if at in (None, n) else value) for n, (form, value) in enumerate(rows))


def index_of(rows, data):
    return data.draw(st.integers(0, len(rows) - 1))


@seeded
@given(texts, st.randoms())
def test_any_text_equals_itself_in_any_order(printed, draw):
    found = compare_printed(lines(printed), lines(draw.sample(printed, len(printed))))
    assert (found.differs, found.is_exact) == (False, True) and found.compared <= len(printed)


@seeded
@given(texts, texts, texts)
def test_a_difference_names_the_lines_that_were_printed(base, column, again):
    found = compare_printed(lines(base), lines(column), [lines(again)])
    assert not (found.differs and found.is_exact)
    assert found.old is None or found.old.step < len(base)
    assert found.new is None or found.new.step < len(column)


@seeded
@given(results, st.floats(-5e-4, 5e-4))
def test_rounding_is_no_difference_and_every_line_is_counted(rows, error):
    base, column = written(rows), written(rows, 1 + error)
    found = compare_printed(base, column)
    assert (found.differs, found.compared) == (False, len(rows))
    assert found.is_exact == (sorted(each.text for each in base) == sorted(each.text for each in column))


@seeded
@given(results, st.floats(1.005, 100) | st.floats(-100, 0.995), st.data())
def test_half_a_percent_is_found_at_its_line_from_either_side(rows, factor, data):
    at = index_of(rows, data)
    base, column = written(rows), written(rows, factor, at)
    for one, other in ((base, column), (column, base)):
        found = compare_printed(one, other, [one])
        assert (found.old.step, found.new.step) == (at, at)


@seeded
@given(results, speeds, st.floats(10, 1e5), st.floats(0.1, 10), st.data())
def test_a_speed_beside_a_result_neither_counts_nor_hides_it(rows, speed, old, factor, data):
    def beside(printed, value):
        return [each._replace(text=f"{each.text}, {speed.format(value)}") for each in printed]

    base, fast = beside(written(rows), old), [beside(written(rows), 4 * old)]
    assert compare_printed(base, beside(written(rows), old * factor), fast).is_exact
    assert compare_printed(base, beside(written(rows, 2, index_of(rows, data)), old * factor), fast).differs


@seeded
@given(st.lists(st.tuples(speeds, st.floats(10, 1e5)), max_size=5), st.floats(0.1, 10))
def test_speeds_alone_are_no_evidence(rows, factor):
    found = compare_printed(written(rows), written(rows, factor), [written(rows, 4)])
    assert (found.differs, found.compared) == (False, 0)


@pytest.mark.parametrize(("factor", "differs"), [(1.02, False), (1.2, True)])
def test_a_number_that_varies_counts_far_beyond_its_spread(factor, differs):
    base, column, again = (written([("time {:.4f}", 2.5)], each) for each in (1, factor, 1.005))
    assert compare_printed(base, column, [again]).differs == differs


def test_a_larger_number_is_not_excused_by_its_own_larger_spread():
    base, again, column, other = (written([("score {:.4f}", 2.5)], each) for each in (1, 1.1, 3, 3.3))
    assert compare_printed(base, column, [again], [other]).differs


def test_a_column_that_varies_where_the_baseline_does_not_has_changed():
    base, column, again = (written([("loss {:.4f}", 2.5)], each) for each in (1, 2, 9))
    assert compare_printed(base, column, [base], [again]).differs


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tensor([0.12, 1.00])", "tensor([0.123456, 1.003100], grad_fn=<AddBackward1>)"),
        ("tensor([1.2346e-01, 9.0000e+01])", "tensor([ 0.1235, 90.0000], device='cuda:0')"),
        ("2026-01-01 10:00:59,123 torch 2.4.0+cu121 on cpu", "2026-01-01 10:01:02,001 torch 2.10.0 on cuda:0"),
    ],
)
def test_another_notation_is_no_difference(old, new):
    assert not compare_printed(lines([old]), lines([new])).differs


@seeded
@given(results, st.sampled_from(["nan", "inf", "-inf"]), st.data())
def test_a_new_nan_counts_even_where_the_baseline_varies(rows, odd, data):
    at = index_of(rows, data)
    found = compare_printed(written(rows), written(rows, float(odd), at), [written(rows, 3)])
    assert found.is_not_finite and found.new.step == at


@seeded
@given(results, st.floats(4, 10), st.floats(2, 10))
def test_what_the_baseline_does_not_repeat_is_no_difference(rows, own, other):
    found = compare_printed(written(rows), written(rows, other), [written(rows, own)])
    assert (found.differs, found.varying) == (False, len(rows))


@seeded
@given(st.lists(st.tuples(st.sampled_from(["loss {:.4f}", "acc={:.5f}."]), values), min_size=1), st.floats(2, 10))
def test_a_line_whose_values_all_vary_is_no_evidence(rows, own):
    assert compare_printed(written(rows), written(rows, 5), [written(rows, own)]).compared == 0


@seeded
@given(results, st.data())
def test_a_missing_line_is_a_difference(rows, data):
    base, at = written(rows), index_of(rows, data)
    assert compare_printed(base, base[:at] + base[at + 1 :]).differs
    assert compare_printed(base[:at] + base[at + 1 :], base).differs


@seeded
@given(st.integers(-(10**30), 10**30), st.integers(-3, 3))
def test_whole_numbers_must_be_equal(count, more):
    assume(more)
    assert compare_printed(lines([f"correct {count}"]), lines([f"correct {count + more}"])).differs


@pytest.mark.parametrize(("factor", "differs"), [(1.01, False), (1.05, True)])
def test_after_the_columns_have_run_on_by_themselves_two_percent_pass(factor, differs):
    rows = [("loss {:.4f}", 2.5)] * 2
    assert compare_printed(written(rows), written(rows, factor, at=1), drifts_from=0).differs == differs
    assert compare_printed(written(rows), written(rows, factor, at=0), drifts_from=0).differs


@pytest.mark.parametrize("form", ["[{:.2f}] took 5000.25", "[5000.25s] loss {:.2f}", "[5000.25s] losses [{:.2f}]"])
def test_a_large_number_outside_a_tensor_does_not_hide_a_change_in_it(form):
    assert compare_printed(lines([form.format(0.1)]), lines([form.format(0.3)])).differs


def test_an_element_is_as_exact_as_its_whole_tensor():
    form = "tensor([[5000.25, 1.00], [{:.2f}, 1.00]])"
    assert not compare_printed(lines([form.format(0.1)]), lines([form.format(0.3)])).differs
