import pytest

from torchmatrix.config import load_settings, values
from torchmatrix.errors import InputError
from torchmatrix.model.thresholds import as_percent


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def settings_of(folder, text, name="torchmatrix.toml", **flags):
    (folder / name).write_bytes(text.encode())
    return load_settings(flags)


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (values.percent, "5", 5),
        (values.percent, " 2.5 % ", 2.5),
        (values.duration_s, "90", 90),
        (values.duration_s, "90s", 90),
        (values.duration_s, "5M", 300),
        (values.duration_s, "1h 30min", 5400),
        (values.duration_s, "2 minutes", 120),
        (values.size_bytes, "25GB", 25 * 10**9),
        (values.size_bytes, "1.5 GiB", 3 << 29),
        (values.shard, "2/4", (2, 4)),
        (values.devices, "CUDA:0, cuda:1", ("cuda:0", "cuda:1")),
    ],
)
def test_values_as_people_type_them(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize("key", ["threshold", "budget", "timeout", "threads", "shard", "device", "fail-on"])
@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "inf", "5 apples", "1..2s", "3/2", "9" * 400])
def test_bad_values_name_their_key(key, text):
    with pytest.raises(InputError, match=f"^{key}: "):
        load_settings({key: text})


def test_an_unquoted_version_stays_as_typed_with_a_bom_and_crlf(tmp_path):
    found = settings_of(tmp_path, "\ufefftorch = [2.9, 2.10]\r\nthreshold = 2.5\r\n[vary]\r\npython = [3.10]\r\n")
    assert (found.torch, found.threshold_percent, found.vary) == (("2.9", "2.10"), 2.5, ("python=3.10",))


def test_flags_win_over_pyproject(tmp_path):
    found = settings_of(tmp_path, '[tool.torchmatrix]\nthreads = 4\nfail_on = "slower"', "pyproject.toml", threads="1")
    assert (found.threads, found.fail_on) == (1, ("slower",))


def test_tables(tmp_path):
    found = settings_of(
        tmp_path,
        """
        [thresholds]
        "matmul.*" = "10%"
        matmul.square = 20
        [[accepted]]
        case = "a.b[n=1]"
        reason = "known"
        [columns.prod]
        torch = 2.10
        with = ["numpy<2"]
        env = { A = 1 }
        """,
    )
    assert [as_percent(found.threshold_for(case)) for case in ("matmul.square[n=1]", "matmul.batched", "other")] == [
        20,
        10,
        3,
    ]
    assert [found.acceptance(case, "2.4.0", 2) for case in ("a.b[n=1]", "a.b[n=2]")] == ["known", ""]
    assert (found.sources.named["prod"].torch, found.sources.named["prod"].env) == ("2.10", {"A": "1"})


def test_paths_are_relative_to_the_file(tmp_path, monkeypatch):
    (tmp_path / "cases").mkdir()
    monkeypatch.chdir(tmp_path / "cases")
    assert settings_of(tmp_path, 'targets = ["cases", "matmul"]').targets == (".", "matmul")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("treshold = 5", "unknown key 'treshold'; did you mean 'threshold'"),
        ("torch = 2.4.0", "not valid TOML.*quotes"),
        ('[[accepted]]\ncase = "x"', "lacks its 'reason'"),
        ("threads = [1, 2]", "threads: expected one value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        settings_of(tmp_path, text)
