import pytest

from torchmatrix.envs.plan.extras import checked, inline_requirements, read_requirements
from torchmatrix.envs.plan.needs import requirements_for, usable_pythons
from torchmatrix.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file(tmp_path, encoding):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "base.txt").write_text("tqdm\neinops >= 0.7\n")
    lines = [
        "einops>=0.7  # shapes",
        "--extra-index-url http://127.0.0.1/simple",
        "Torch==2.1.0",
        "nvidia-cudnn-cu12==8.9.2.26",
        "nvidia-ml-py==12.0 \\",
        "    --hash=sha256:abc",
        "-r more/base.txt",
    ]
    (tmp_path / "requirements.txt").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_requirements(tmp_path / "requirements.txt") == ["einops>=0.7", "nvidia-ml-py==12.0", "tqdm"]


@pytest.mark.parametrize(
    ("text", "advice"), [("-r r.txt", "includes itself"), ("-e git+x", "not a package"), ("-r gone.txt", "Cannot read")]
)
def test_bad_requirements_files(tmp_path, text, advice):
    (tmp_path / "r.txt").write_text(text)
    with pytest.raises(InputError, match=advice):
        read_requirements(tmp_path / "r.txt")


def test_inline_metadata(tmp_path):
    script = tmp_path / "script.py"
    block = '# /// script\n# dependencies = [\n#   "torch>=2",\n#\n#   "rich<15",\n# ]\n# ///\nprint(1)\n'
    script.write_bytes(block.replace("\n", "\r\n").encode("utf-8-sig"))
    assert inline_requirements(script) == ["rich<15"]
    script.write_text("# /// script\n# dependencies = ['rich']\nprint('never closed')\n")
    assert inline_requirements(script) == []


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("# dependencies = [\n", "not valid TOML"),
        ("# dependencies = 'rich'\n", "list of strings"),
        ("# dependencies = ['--pre']\n", "not a package"),
        ("# ///\n\n# /// script\n", "Keep one"),
    ],
)
def test_bad_inline_metadata(tmp_path, body, advice):
    (tmp_path / "script.py").write_text(f"# /// script\n{body}# ///\n")
    with pytest.raises(InputError, match=advice):
        inline_requirements(tmp_path / "script.py")


@pytest.mark.parametrize("package", ["torch", "Torch==2.4.0", "--pre", "rich --no-deps", "rich\n--pre", ""])
def test_an_extra_is_never_torch_or_an_option(package):
    with pytest.raises(InputError):
        checked([package])


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [
        ("1.13.0", "==0.14.*", "==0.13.*"),
        ("2.4.0+cpu", ">=0.19,<0.20", ">=2.4,<2.5"),
        ("2.16.0", ">=0.29,<0.32", ">=2.11,<2.17"),
    ],
)
def test_companions_follow_the_release(torch, vision, audio):
    requirements = requirements_for(torch, "3.10", ["torchvision==0.1", "torchaudio"])
    assert {f"torchvision{vision}", f"torchaudio{audio}"} < set(requirements)


def test_the_companions_of_1_13_need_an_older_python():
    assert usable_pythons("1.13.0", ["3.10", "3.11"], ["torchvision"]) == ("3.10",)
    assert usable_pythons("1.13.0", ["3.10", "3.11"], ["einops"]) == ("3.10", "3.11")


def test_our_numpy_gives_way_only_to_a_requirement_that_rules_it_out():
    assert requirements_for("2.4.0", "3.11", ["numpy>=1.20"]) == ("numpy<2", "numpy>=1.20", "setuptools")
    assert requirements_for("2.4.0", "3.11", ["numpy>=2"]) == ("numpy>=2", "setuptools")
