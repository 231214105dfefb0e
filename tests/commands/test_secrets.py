"""No secret that was typed or inherited is stored in a run folder."""

import os

import pytest

from fakes.command import cells, wait_for
from torchmatrix import privacy
from torchmatrix.measure.workers import logs
from torchmatrix.typed_secrets import keys_among, secrets_in

ECHOES = """
    import argparse, os, sys, torch
    parser = argparse.ArgumentParser()
    for name in ("--api-key", "--password", "--database", "--sort-key", "setting"):
        parser.add_argument(name)
    given = parser.parse_args()
    print(sys.argv, given, os.environ["HF_TOKEN"])
    assert given.api_key + given.password + os.environ["HF_TOKEN"] == "3210tsrifx7qz9876543210-y3k"[::-1]
    torch.spin(0.02)
"""
ARGS = "--api-key k3y-0123456789 --password zq7x --database=pg://me:l0gin-word@db/x --sort-key length a.key=abc123def"
TYPED = ("--args", ARGS, "--vary", "env.HF_TOKEN=first0123", "--torch-index", "https://me:1ndex-word@example.com/whl")
SECRETS = ("k3y-0123456789", "zq7x", "l0gin-word", "abc123def", "first0123", "1ndex-word")


def leaks(command):
    stored = {path: path.read_bytes() for path in (command.folder / "run").rglob("*") if path.is_file()}
    assert any(b"--sort-key" in data and b"length" in data for data in stored.values())
    return [(path.name, secret) for path, data in stored.items() for secret in SECRETS if secret.encode() in data]


def test_no_secret_is_stored_and_resuming_asks_for_it(command):
    assert cells(command.run(command.write("s.py", ECHOES), *TYPED))["s"]["status"] == "ok"
    assert leaks(command) == []
    refusal = command("run", "--resume", "--out", "run", status=2)
    assert "give --args again" in refusal and "--api-key '***'" in refusal
    command("run", "--resume", "--out", "run", "--vary", "env.SIDE=a,b", *TYPED, status=2)  # in another order
    command("run", "--resume", "--out", "run", *TYPED, "--vary", "env.SIDE=a,b")
    assert leaks(command) == []


@pytest.mark.slow
def test_a_secret_in_the_configuration_is_read_from_it_again(command):
    command.write("torchmatrix.toml", f'args = "{ARGS}"\n')
    command.variables["HF_TOKEN"] = "first0123"
    command.run(command.write("s.py", ECHOES))
    command("run", "--resume", "--out", "run")
    assert leaks(command) == []


@pytest.mark.slow
def test_shards_get_the_secrets_that_their_folders_lack(command):
    results = command.run(command.write("s.py", ECHOES), *TYPED, "--device", "cuda:0,cuda:1")
    assert cells(results)["s"]["status"] == "ok"
    assert leaks(command) == []


INHERITED = {
    "PGPASSWORD": "postgres",
    "DB_PASS": "t1g3r",
    "REGISTRY_AUTH": "dXNlcjpwYXNzd29yZA==",
    "SLACK_WEBHOOK": "https://hooks.invalid/services/T01/B02/zebra",
    "INNOCENT": "plum tree's \\ 41",
    "DEPLOY": "-----BEGIN-----\nfirst line of the key\n" + "second" * 100,
}
GIVEAWAYS = ("postgres", "t1g3r", "dXNlcjpw", "B02/zebra", "plum tree", "first line", "secondsecond", "9f3c1e7a5b")
PRINTS = """
    import os, sys, time, torch
    names = "PGPASSWORD DB_PASS REGISTRY_AUTH SLACK_WEBHOOK INNOCENT DEPLOY SIDE MODEL".split()
    for name in names:
        print(name, os.environ[name])
    print({name: os.environ[name] for name in names}, sys.argv, file=sys.stderr)
    print("no answer from", os.environ["SLACK_WEBHOOK"].partition(".invalid")[2], "in", os.getcwd(), flush=True)
    time.sleep(float(os.environ.get("STAY_S", 0)))
    torch.spin(0.02)
"""


@pytest.fixture
def printing(command):
    command.variables |= INHERITED | {"MODEL": "resnet_50", "SIDE": "side-one"}
    target = command.write("resnet_50.py", PRINTS)
    options = ("--vary", "env.SIDE=side-one,side-two", "--args", "9f3c1e7a5b2d4c6e8a0f1b3d5c7e9a2b plain t1g3r")
    return ("run", target, "--torch", command.spec, *options, "--only", "failure,result", "--out", "run")


def stored_text(command):
    return "".join(path.read_text() for path in (command.folder / "run").rglob("*") if path.is_file())


def test_inherited_values_and_bare_keys_are_not_stored(command, printing):
    output = command(*printing)
    assert [each for each in GIVEAWAYS if each in stored_text(command) + output] == []
    log = min(command.folder.glob("run/logs/*/resnet_50.log")).read_text()
    for kept in ("PGPASSWORD $PGPASSWORD", "from $SLACK_WEBHOOK in", "SIDE side-one", "MODEL resnet_50", "'plain'"):
        assert kept in log
    assert "INNOCENT $INNOCENT" in (command.folder / "run/samples.jsonl").read_text()


def test_a_kill_leaves_no_secret_in_a_log(command, printing):
    command.variables["STAY_S"] = "60"
    with command.start(*printing) as process:
        wait_for(lambda: any("no answer" in log.read_text() for log in command.folder.glob("run/logs/*/*.log")))
        process.kill()
    assert command.survivors() == []
    assert [each for each in GIVEAWAYS if each in stored_text(command)] == []


def test_a_log_is_cleaned_however_its_text_arrives(tmp_path, monkeypatch):
    monkeypatch.setenv("INNOCENT", "plum-tree-41")
    output = logs.Output(tmp_path / "log")
    for piece in (b"first plum-t", b"ree-41\n", b"plum-tree-41" * 2_000_000, b"\nplum-tree-41 \xff last"):
        os.write(output.descriptor, piece)
        output.copy(only_lines=True)
    assert os.fstat(output.descriptor).st_size < logs.CAP_BYTES
    output.close()
    text = output.log.read_text()
    assert text.startswith("first $INNOCENT\n") and text.endswith("\n$INNOCENT \\xff last")
    assert len(text) <= logs.CAP_BYTES and "tree" not in text


@pytest.mark.parametrize(
    "value", ["recompiles", "2.4.0a0+f70bd71", "12345678", "127.0.0.1:8000", "/usr/local/lib:/nowhere", "1"]
)
def test_ordinary_values_stay(monkeypatch, value):
    monkeypatch.setenv("ANYTHING", value)
    assert privacy.scrub(f"it says {value}") == f"it says {value}"


@pytest.mark.parametrize(
    ("word", "is_key"),
    [
        ("d41d8cd98f00b204e9800998ecf8427e", True),
        ("x=Zk3Lq9Xw2Rt7Vb5Nm8Pc", True),
        ("live-4f9a8b7c6d5e", True),
        ("3f2504e0-4f89-41d3-9a0c-0305e82c3301", True),
        ("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", True),
        ("https://hooks.invalid/T01/q8Zr2LmW7xKd4Tn9Bv3Hs6Yp", True),
        ("--revision=d41d8cd98f00b204e9800998ecf8427e", False),
        ("/tmp/snapshots/d41d8cd98f00b204e9800998ecf8427e", False),
        ("Qwen/Qwen2.5-72B-Instruct-GPTQ-Int4", False),
        ("StableDiffusion3Img2ImgPipeline", False),
        ("--arch=Wav2Vec2ForSequenceClassification", False),
        ("ResNet50_Weights.IMAGENET1K_V2", False),
        ("run-20240101T120000", False),
        ("shape=1024x1024x1024x3", False),
    ],
)
def test_keys_are_told_from_names(word, is_key):
    assert any(keys_among([word])) == is_key


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["--hf_token", "abcdefgh"], ["abcdefgh"]),
        (["--hubToken=abcdefgh"], ["abcdefgh"]),
        (["+logger.api_key=a b"], ["a b"]),
        (['{"password": "abc"}'], ["abc"]),
        (["login(token='abc')"], ["abc"]),
        (["https://host/data?x=1&access_token=abc"], ["abc"]),
        (["--header", "Authorization: Bearer abcdefgh"], ["abcdefgh"]),
        (["--max-tokens", "abc", "--eos-token", "</s>", "--key-dim", "64", "--tokenizer", "gpt2"], []),
        (["--use-auth-token", "--fast", "--text-key", "question", "sorted(x, key=len)"], []),
    ],
)
def test_secrets_are_told_from_other_values(words, found):
    assert sorted({secret.value for secret in secrets_in(words)}) == found
