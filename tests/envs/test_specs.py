import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.version import Version

from torchmatrix.envs.plan.axes import parse_axes
from torchmatrix.envs.plan.specs import MAX_COLUMNS, Current, Local, Named, Nightly, Point, Published, parse_specs
from torchmatrix.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
numbers = st.lists(st.integers(0, 30), min_size=2, max_size=3).map(tuple)
near_misses = st.lists(
    st.sampled_from([*"0129.,+*-=: v/~\n\0é٣", "..", "torch", "conda:", "latest", "nightly", "cpu", "rc", "--"]),
    max_size=12,
).map("".join)


def point(release):
    return Point(prefix=release) if len(release) < 3 else Point(exact=Version(dotted(release)))


def dotted(release):
    return ".".join(map(str, release))


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("2.4.*", Published(point((2, 4)))),
        ("2.10", Published(point((2, 10)))),
        ("Latest", Published(Point())),
        ("torch == 2.4.0", Published(point((2, 4, 0)))),
        ("2.5.0rc1", Published(Point(exact=Version("2.5.0rc1")))),
        ("1.13 .. latest", Published(point((1, 13)), Point())),
        ("2.0..2.4+cpu", Published(point((2, 0)), point((2, 4)), backend="cpu")),
        ("conda:2.4.0", Published(point((2, 4, 0)), conda=True)),
        ("nightly-2026-01-31+cu128", Nightly("20260131", "cu128")),
        ("CURRENT", Current()),
        ("my build", Named("my build")),
    ],
)
def test_forms(text, spec):
    assert parse_specs([text], ["my build"]) == [spec]


def test_paths_may_hold_spaces_commas_and_dots(tmp_path, monkeypatch):
    for name in ("my env", "a,b", "work", "2.4"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    assert parse_specs(["../my env, latest ../2.4", "../a,b"]) == [
        Local(str(tmp_path / "my env")),
        Published(Point()),
        Local(str(tmp_path / "2.4")),
        Local(str(tmp_path / "a,b")),
    ]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (" , ", "No release"),
        ("lastest", "Did you mean 'latest'"),
        ("--index-url=x", "not a torch spec"),
        ("2.4.0 --pre", "not a torch spec"),
        ("2.4.0+cpu/../x", "no interpreter"),
        ("2.0+cpu..2.4+cu118", "different kinds"),
        ("nightly-20261341", "valid date"),
        ("./missing/python", "no interpreter"),
        ("2.4," * (MAX_COLUMNS + 1), f"at most {MAX_COLUMNS}"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, advice):
    with pytest.raises(InputError, match=advice):
        parse_specs([text])


@seeded
@given(
    st.lists(numbers, min_size=1, max_size=5),
    st.sampled_from(["", "v", "V", "torch==", "torch == ", "torch-"]),
    st.sampled_from([",", ", ", " ", " ,", ",,"]),
)
def test_spelling_does_not_change_the_meaning(releases, prefix, separator):
    words = [prefix + dotted(release) for release in releases]
    assert parse_specs([separator.join(words)]) == parse_specs(words) == [Published(point(r)) for r in releases]


@seeded
@given(numbers, numbers)
def test_a_range_keeps_its_ends(first, last):
    assert parse_specs([f"{dotted(first)}..{dotted(last)}"]) == [Published(point(first), point(last))]


@settings(seeded, max_examples=400)
@given(st.text() | near_misses)
def test_any_text_is_refused_or_safe_to_hand_to_an_installer(text):
    with contextlib.suppress(InputError):
        for spec in parse_specs([text]):
            if isinstance(spec, Published):
                assert f"{spec.first}{spec.backend or ''}".replace(".", "").isalnum()
            elif isinstance(spec, Local):
                assert spec.path.startswith("/")


@seeded
@given(st.sampled_from(["env.A=", "with.numpy=", "with.", "threads=", "python=", ""]), st.text() | near_misses)
def test_any_axis_is_refused_or_has_printable_labels(key, values):
    with contextlib.suppress(InputError):
        (axis,) = parse_axes([key + values])
        assert axis
        assert all(setting.label.isprintable() for setting in axis)


@pytest.mark.parametrize(
    ("axes", "advice"),
    [
        (["thread=1,2"], "Did you mean threads"),
        (["OMP_NUM_THREADS=1,2"], "env.OMP_NUM_THREADS"),
        (["threads=0"], "whole numbers"),
        (["threads"], "no usable values"),
        (["python=2.7"], "from 3.8 on"),
        (["with.numpy=--pre"], "not a version"),
        (["with.--pre=1.0"], "not a package"),
        (["with.torch=2.4"], "--torch"),
        (["env.A B=1"], "not the name"),
        (["threads=1", "threads=2"], "twice"),
    ],
)
def test_bad_axes(axes, advice):
    with pytest.raises(InputError, match=advice):
        parse_axes(axes)


def test_quotes_keep_a_comma_in_a_value():
    assert [setting.value for setting in parse_axes(['env.DEVICES="0,1", 2'])[0]] == ["0,1", "2"]
