"""No secret that was typed is stored in a run folder."""

import pytest

from fakes.command import cells
from torchmatrix.typed_secrets import secrets_in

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


def test_a_secret_in_the_configuration_is_read_from_it_again(command):
    command.write("torchmatrix.toml", f'args = "{ARGS}"\n')
    command.variables["HF_TOKEN"] = "first0123"
    command.run(command.write("s.py", ECHOES))
    command("run", "--resume", "--out", "run")
    assert leaks(command) == []


def test_shards_get_the_secrets_that_their_folders_lack(command):
    results = command.run(command.write("s.py", ECHOES), *TYPED, "--device", "cuda:0,cuda:1")
    assert cells(results)["s"]["status"] == "ok"
    assert leaks(command) == []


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
