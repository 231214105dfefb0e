"""The user's index settings. uv does not read pip's, so both are read here and handed to it."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from torchmatrix.errors import InputError

_DEFAULT_TIMEOUT_S = 30.0
_DEFAULT_RETRIES = 3
BEST_OF_ALL = "unsafe-best-match"  # uv's name for pip's way, in which no index comes first


@dataclass(frozen=True)
class Indexes:
    """Addresses here may hold credentials: show or store them only through `without_login`."""

    default: str | None = None  # None: the installer's own
    extra: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    no_index: bool = False
    strategy: str | None = None
    trusted: tuple[str, ...] = ()
    certificate: str | None = None
    proxy: str | None = None
    timeout_s: float = _DEFAULT_TIMEOUT_S
    retries: int = _DEFAULT_RETRIES
    offline: bool = False

    @property
    def stops_at_first(self) -> bool:
        """Whether a package comes only from the first index that has its name, as is uv's default."""
        return self.strategy in (None, "first-index")

    def addresses(self) -> list[str]:
        """Return the user's own indexes, in the order in which they are asked."""
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        return [] if self.no_index else [*self.extra, self.default or PYPI_SIMPLE_ENDPOINT]

    def for_uv(self, last: str | None = None, first: Sequence[str] = ()) -> dict[str, str]:
        """Return the settings as variables, which do not show in a list of processes.

        `last` is asked only for what no other index has, since PyTorch's holds frozen copies of common packages.
        `first` are a project's own indexes, whose packages no newer one from elsewhere may replace.
        """
        strategy = "unsafe-first-match" if first and self.strategy == BEST_OF_ALL else self.strategy
        variables = {
            "UV_DEFAULT_INDEX": last or self.default,
            "UV_INDEX": " ".join([*first, *(self.addresses() if last else self.extra)]),
            "UV_FIND_LINKS": ",".join(self.links),
            # A nightly's triton has a name that other indexes know, in a version that they lack.
            "UV_INDEX_STRATEGY": strategy or ("unsafe-first-match" if last else None),
            "UV_INSECURE_HOST": " ".join(self.trusted),
            "SSL_CERT_FILE": self.certificate,
            "HTTP_PROXY": self.proxy,
            "HTTPS_PROXY": self.proxy,
            "UV_HTTP_TIMEOUT": str(max(1, round(self.timeout_s))),
            "UV_HTTP_RETRIES": str(self.retries),
            "UV_OFFLINE": "1" if self.offline else None,
        }
        return {name: value for name, value in variables.items() if value}


def read_indexes(offline: bool = False) -> Indexes:
    """Read pip's and uv's settings. Where both have one, uv's wins."""
    pip, uv = _pip_settings(), _uv_settings()
    settings = pip | uv
    default = settings.get("index-url")
    # pip takes the best version from any of its indexes, where uv stops at the first that has the name.
    like_pip = "extra-index-url" not in uv and pip.get("extra-index-url")
    return Indexes(
        default=as_address(default) if default else None,
        extra=_reachable(settings.get("extra-index-url", ())),
        links=_reachable(settings.get("find-links", ())),
        no_index=_is_on(settings.get("no-index")),
        strategy=uv.get("index-strategy") or (BEST_OF_ALL if like_pip else None),
        trusted=tuple(_listed(settings.get("allow-insecure-host") or pip.get("trusted-host", ()))),
        certificate=settings.get("cert"),
        proxy=pip.get("proxy"),
        timeout_s=_number(settings, "timeout", _DEFAULT_TIMEOUT_S) or _DEFAULT_TIMEOUT_S,
        retries=int(_number(settings, "retries", _DEFAULT_RETRIES)),
        offline=offline or _is_on(uv.get("offline")),
    )


def without_login(address: str) -> str:
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", address)


def login_variables(name: str, address: str) -> dict[str, str]:
    """Return a named index's login as uv looks for it, if the address holds one or Poetry's variables do."""
    stem, place = re.sub(r"\W", "_", name).upper(), urlsplit(address)
    found = {
        f"UV_INDEX_{stem}_{part}": unquote(own or "") or os.environ.get(f"POETRY_HTTP_BASIC_{stem}_{part}")
        for part, own in (("USERNAME", place.username), ("PASSWORD", place.password))
    }
    return {variable: value for variable, value in found.items() if value}


def as_address(place: str) -> str:
    return place.replace(" ", "%20") if "://" in place else Path(place).expanduser().absolute().as_uri()


def local_path(address: str) -> Path | None:
    return Path(unquote(urlsplit(address).path)) if address.startswith("file:") else None


def _reachable(places: str | list[str]) -> tuple[str, ...]:
    """Return the places as addresses, without folders that are gone.

    pip passes over a folder that is gone, and uv would stop at it.
    """
    addresses = dict.fromkeys(map(as_address, _listed(places)))
    return tuple(address for address in addresses if (path := local_path(address)) is None or path.exists())


def _listed(value: str | list[str]) -> list[str]:
    return value.split() if isinstance(value, str) else list(value)


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _number(settings: dict[str, Any], name: str, default: float) -> float:
    value = str(settings.get(name, default))
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", value):
        raise InputError(f"The {name} in your pip or uv settings is {value!r}, which is not a number.")
    return float(value)


def _config_folders() -> list[Path]:
    """Return the system's folders, then the user's, which wins."""
    system = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    user = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return [*map(Path, system.split(os.pathsep)), Path("/etc"), Path(user)]


def _pip_files() -> list[Path]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    *system, user = (folder / "pip" / "pip.conf" for folder in _config_folders())
    personal = [Path.home() / ".pip/pip.conf", Path.home() / "Library/Application Support/pip/pip.conf", user]
    if named and os.path.exists(named):
        personal = []
    return [*system, Path("/etc/pip.conf"), *personal, Path(sys.prefix, "pip.conf"), *([Path(named)] if named else [])]


def _pip_settings() -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    for path in _pip_files():
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            # The parser's own message quotes the line, which may hold a password.
            raise InputError(f"Cannot read pip's settings in {path}. `pip config list` shows what is wrong.") from None
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-").removeprefix("default-"): value for name, value in pairs if value}


def _uv_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in _uv_files():
        table = _uv_table(path) or {}
        layer = _spelled_as_pip(table | table.get("pip", {}), path.parent)
        settings |= {name: [*value, *settings.get(name, [])] for name, value in layer.items() if type(value) is list}
        settings |= {name: value for name, value in layer.items() if type(value) is not list}
    get = os.environ.get
    extra = [*get("UV_INDEX", "").split(), *get("UV_EXTRA_INDEX_URL", "").split()]
    default = get("UV_DEFAULT_INDEX") or get("UV_INDEX_URL")
    variables = {
        "index-url": default and _from_variable(default),
        "extra-index-url": [*map(_from_variable, extra), *settings.get("extra-index-url", [])],
        "find-links": [*filter(None, get("UV_FIND_LINKS", "").split(",")), *settings.get("find-links", [])],
        "index-strategy": get("UV_INDEX_STRATEGY"),
        "allow-insecure-host": get("UV_INSECURE_HOST"),
        "cert": get("SSL_CERT_FILE"),
        "timeout": get("UV_HTTP_TIMEOUT"),
        "retries": get("UV_HTTP_RETRIES"),
        "offline": get("UV_OFFLINE"),
    }
    return {name: value for layer in (settings, variables) for name, value in layer.items() if value}


def _uv_files() -> list[Path]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if _is_on(os.environ.get("UV_NO_CONFIG")):
        return []
    nearby = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml"))
    project = next(([path] for path in nearby if _uv_table(path) is not None), [])
    return [*(folder / "uv" / "uv.toml" for folder in _config_folders()), *project]


def _uv_table(path: Path) -> dict[str, Any] | None:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # uv reports a broken file of its own when it runs
        return None
    return table.get("tool", {}).get("uv") if path.name == "pyproject.toml" else table


def _spelled_as_pip(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    def placed(place: str) -> str:
        return place if "://" in place else str(folder / place)

    settings = table | {name: [*map(placed, table.get(name, []))] for name in ("extra-index-url", "find-links")}
    for index in reversed(table.get("index", [])):
        if index.get("explicit") or "url" not in index:
            continue
        address = _with_login(index.get("name", ""), placed(index["url"]))
        if index.get("format") == "flat":
            settings["find-links"].insert(0, address)
        elif index.get("default"):
            settings["index-url"] = address
        else:
            settings["extra-index-url"].insert(0, address)
    return settings


def _from_variable(value: str) -> str:
    named = re.fullmatch(r"([\w.-]+)=(.+)", value)
    return _with_login(named[1], named[2]) if named else value


def _with_login(name: str, address: str) -> str:
    """Add a named index's login, which uv takes from variables."""
    stem = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    login = [quote(os.environ.get(f"{stem}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    return without_login(address).replace("://", f"://{':'.join(login)}@", 1) if any(login) else address
