"""Makes writes to the Hugging Face Hub succeed without sending anything, and keeps downloads where they can be seen."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.publishing import record

NAME = "writing to the Hugging Face Hub"
# Methods of HfApi that change something, by their first word.
_WRITES = re.compile(
    r"(create|upload|preupload|delete|permanently|update|move|copy|batch|add|set|super|duplicate|merge|comment|rename"
    r"|change|edit|hide|request|pause|restart|enable|disable|grant|accept|reject)_"
)
# Both downloaders are compiled code, whose connections are refused.
_THROUGH_PYTHON = {"HF_HUB_DISABLE_XET": True, "HF_HUB_ENABLE_HF_TRANSFER": False}
_pretended: set[str] = set()


def download_through_python() -> None:
    def adopt(constants: Any) -> None:  # the program may have set the variables by now
        for name, value in _THROUGH_PYTHON.items():
            if hasattr(constants, name):
                patches.replace_on(constants, name, lambda _, value=value: value, needed_by=())  # type: ignore[misc]

    os.environ.update({name: str(int(value)) for name, value in _THROUGH_PYTHON.items()})
    patches.after_import("huggingface_hub.constants", adopt)


def turn_off() -> None:
    patches.after_import("huggingface_hub.hf_api", _adopt_api)
    patches.replace("huggingface_hub.repocard:hf_hub_download", _without_pretended_cards, needed_by=())
    # It would send the card to the Hub.
    patches.replace("huggingface_hub.repocard:RepoCard.validate", lambda _: lambda *_, **__: None, needed_by=())


def _adopt_api(module: Any) -> None:
    for name, real in list(vars(module.HfApi).items()):
        if _WRITES.match(name) and inspect.isfunction(real):
            patches.replace_on(module.HfApi, name, functools.partial(_pretending, module, name), needed_by=())
            if inspect.ismethod(getattr(module, name, None)):
                patches.replace_on(module, name, functools.partial(_bound_anew, name), needed_by=())


def _bound_anew(name: str, method: Any) -> Any:
    return getattr(method.__self__, name)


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


def _without_pretended_cards(real: Any) -> Any:
    """Say that a repository which was never made has no card yet, as `push_to_hub` expects of a new one."""

    def download(repo_id: str, *arguments: Any, **options: Any) -> Any:
        if repo_id in _pretended:
            raise sys.modules["huggingface_hub.utils"].EntryNotFoundError(f"{repo_id} has no card")
        return real(repo_id, *arguments, **options)

    return download
