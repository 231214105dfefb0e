"""Makes writes to the Hugging Face Hub succeed without sending anything. Downloads go on as they are."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from typing import Any

from torchmatrix.worker.process.importing import after_import
from torchmatrix.worker.publishing import record

NAME = "writing to the Hugging Face Hub"
# Methods of HfApi that change something, by their first word.
_WRITES = re.compile(
    r"(create|upload|preupload|delete|permanently|update|move|copy|batch|add|set|super|duplicate|merge|comment|rename"
    r"|change|edit|hide|request|pause|restart|enable|disable|grant|accept|reject)_"
)
_ONLY_ASKS = re.compile(r"/(paths-info|validate-yaml)\b")  # though they are sent with POST
_HUBS_OWN = re.compile(r"/api/|\.git/")  # other addresses are for inference, or are reached only through these
_pretended: set[str] = set()


def turn_off() -> None:
    after_import("huggingface_hub.hf_api", _adopt_api)
    after_import("huggingface_hub.utils._http", _adopt_sessions)
    after_import("huggingface_hub.repocard", _adopt_cards)


def _adopt_api(module: Any) -> None:
    for name, real in list(vars(module.HfApi).items()):
        if _WRITES.match(name) and inspect.isfunction(real):
            setattr(module.HfApi, name, _pretending(module, name, real))
            if inspect.ismethod(bound := getattr(module, name, None)):
                setattr(module, name, getattr(bound.__self__, name))


def _pretending(module: Any, name: str, real: Any) -> Any:
    @functools.wraps(real)
    def pretend(api: Any, *arguments: Any, **options: Any) -> Any:
        import concurrent.futures
        from unittest import mock

        record.note(NAME)
        repository = str(options.get("repo_id") or next(iter(arguments), "model"))
        repository = repository if "/" in repository else f"torchmatrix/{repository}"
        answer: Any = mock.MagicMock(name=name)
        if name == "create_repo":
            _pretended.add(repository)
            answer = module.RepoUrl(f"{api.endpoint}/{repository}", endpoint=api.endpoint)
        elif "repo_id" in options or name == "create_commit":
            answer = _Commit(f"{api.endpoint}/{repository}/commit/{_Commit.oid}")
        if not options.get("run_as_future"):
            return answer
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_result(answer)
        return future

    return pretend


class _Commit(str):
    """Has the fields of a CommitInfo, whose constructor differs between versions."""

    oid, commit_message, commit_description = "0" * 40, "", ""
    pr_url = pr_num = pr_revision = None
    commit_url = property(str)
    repo_url = property(lambda self: self.partition("/commit/")[0])


def _adopt_sessions(module: Any) -> None:
    """Refuse any other request that would change something."""
    real = module.get_session

    def get_session() -> Any:
        session = real()
        if "send" not in vars(session):
            session.send = functools.partial(_send, session.send)
        return session

    module.get_session = get_session


def _send(real: Any, request: Any, *arguments: Any, **options: Any) -> Any:
    address = str(request.url).partition("?")[0]
    if request.method not in ("GET", "HEAD") and _HUBS_OWN.search(address) and not _ONLY_ASKS.search(address):
        raise PermissionError(f"{request.method} {address} would change the Hub; --allow-publishing allows that")
    return real(request, *arguments, **options)


def _adopt_cards(module: Any) -> None:
    """Say that a repository which was never made has no card yet, as `push_to_hub` expects of a new one."""
    real = module.hf_hub_download

    def download(repo_id: str, *arguments: Any, **options: Any) -> Any:
        if repo_id in _pretended:
            raise sys.modules["huggingface_hub.utils"].EntryNotFoundError(f"{repo_id} has no card")
        return real(repo_id, *arguments, **options)

    module.hf_hub_download = download
