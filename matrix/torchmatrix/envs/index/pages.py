"""Reads torch's page on a package index. Its libraries are slow to import, so callers import it late."""

import os
import warnings
from urllib.parse import unquote, urlsplit

import requests
from pypi_simple import (
    NoSuchProjectError,
    PyPISimple,
    RepositoryPage,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)
from requests.adapters import HTTPAdapter, Retry

from torchmatrix.envs.index.releases import Wheel
from torchmatrix.envs.index.settings import Indexes, local_path, without_login
from torchmatrix.errors import TorchmatrixError

# A page is small. A long time-out in the user's settings is meant for wheels.
_LONGEST_WAIT_S = 15.0
_PASSING_FAULTS = (429, 500, 502, 503, 504)


class _Silent(TorchmatrixError):
    """An index that is down, as against one that refuses."""

    def __init__(self, address: str, fault: str) -> None:
        super().__init__(f"The index at {without_login(address)} {fault}.")
        self.fault = fault


def silence(address: str, indexes: Indexes, flat: bool) -> str:
    """Return how an index or a page of links fails to answer, if it does."""
    try:
        (wheels_at_link if flat else wheels_on_index)(address, indexes)
    except TorchmatrixError as error:
        return error.fault if isinstance(error, _Silent) else ""
    return ""


def wheels_on_index(address: str, indexes: Indexes, is_pytorchs: bool = False, project: str = "torch") -> list[Wheel]:
    """Return a project's wheels. PyTorch's index answers 403 for what does not exist, unless a login was refused."""
    if folder := local_path(address):
        return wheels_at_link((folder / project).as_uri(), indexes, project)
    absent = 403 if is_pytorchs and address == without_login(address) else 404
    return _fetch(address, indexes, flat=False, absent=absent, project=project)


def wheels_at_link(address: str, indexes: Indexes, project: str = "torch") -> list[Wheel]:
    """Return the wheels in a folder, or on one page of links."""
    path = local_path(address)
    if path is None:
        return _fetch(address, indexes, flat=True)
    page = path if path.is_file() else path / "index.html"
    try:
        linked = _linked(page.read_bytes()) if page.is_file() else []
        return [
            *linked,
            *(Wheel(file.name, size=file.stat().st_size) for file in path.glob(f"{project.replace('-', '_')}-*.whl")),
        ]
    except OSError as error:
        raise TorchmatrixError(f"Cannot read the index at {path}: {error.strerror}.") from None


def _fetch(
    address: str, indexes: Indexes, *, flat: bool, absent: int | None = None, project: str = "torch"
) -> list[Wheel]:
    timeout_s = min(indexes.timeout_s, _LONGEST_WAIT_S)
    try:
        # Warnings here are about a host that the user chose to trust, or a newer minor version of the API.
        with _session(address, indexes) as session, warnings.catch_warnings(action="ignore"):
            if flat:
                response = session.get(address, timeout=timeout_s)
                response.raise_for_status()
                return _linked(response.content)
            page = PyPISimple(address, session=session).get_project_page(project, timeout=timeout_s)
    except NoSuchProjectError:
        return []
    except (OSError, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if absent and status == absent:
            return []
        if isinstance(error, requests.ConnectionError | requests.Timeout) or status in _PASSING_FAULTS:
            raise _Silent(address, _fault(error, timeout_s)) from None
        raise TorchmatrixError(f"The index at {without_login(address)} {_fault(error, timeout_s)}.") from None
    return [Wheel(file.filename, file.requires_python, file.size, file.is_yanked) for file in page.packages]


def _linked(html: bytes) -> list[Wheel]:
    return [
        Wheel(
            unquote(urlsplit(link.url).path.rpartition("/")[2]),
            link.get_str_attrib("data-requires-python"),
            yanked="data-yanked" in link.attrs,
        )
        for link in RepositoryPage.from_html(html).links
    ]


def _session(address: str, indexes: Indexes) -> requests.Session:
    session = requests.Session()
    retry = Retry(
        total=indexes.retries,
        connect=1,
        read=False,
        backoff_factor=0.2,
        status_forcelist=_PASSING_FAULTS,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    place = urlsplit(without_login(address))
    if {place.hostname, place.netloc, f"{place.scheme}://{place.netloc}"} & set(indexes.trusted):
        session.verify = False
    elif indexes.certificate and os.path.exists(indexes.certificate):
        session.verify = indexes.certificate
    if indexes.proxy:
        session.proxies = {"http": indexes.proxy, "https": indexes.proxy}
    return session


def _fault(error: Exception, timeout_s: float) -> str:
    """Word a failed request ourselves, since the library's words repeat the address with its login."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"refused the request (HTTP {status})" if status in (401, 403) else f"answered HTTP {status}"
    if isinstance(error, requests.Timeout):
        return f"did not answer within {timeout_s:g} s"
    if isinstance(error, requests.exceptions.SSLError):
        return "has a certificate that is not trusted"
    if isinstance(error, requests.ConnectionError):
        return "cannot be reached"
    return "did not send a package index's page"
