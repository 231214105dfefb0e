"""Reads and spells the places that --allow-network names."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

ANYWHERE = "all"
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


class Address(NamedTuple):
    host: str  # a name, a number, the path of a Unix socket, or @ and the name of an abstract one
    port: int = 0  # 0 for any, and for a Unix socket

    def __str__(self) -> str:
        if not self.port:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def standard_host(host: str) -> str:
    """Return the one spelling of a name or a number."""
    with contextlib.suppress(ValueError):
        number = ipaddress.ip_address(host.partition("%")[0])
        return str(getattr(number, "ipv4_mapped", None) or number)
    return host.lower().rstrip(".")


def parse(text: str) -> Address:
    """Return the address in HOST, HOST:PORT, a URL or a socket's path. Raises ValueError."""
    if text.startswith(("/", "@")):
        return Address(text)
    with contextlib.suppress(ValueError):
        return Address(standard_host(str(ipaddress.ip_address(text))))
    is_url = "://" in text
    place = urlsplit(text if is_url else f"//{text}")
    host = standard_host(place.hostname or "").encode("idna").decode()
    is_range = not is_url and re.fullmatch(r"/\d+", place.path)
    if not re.fullmatch(r"[\w:][\w.:-]*", host) or host.isdigit() or place.port == 0 or is_range:
        raise ValueError(text)
    return Address(host, place.port or _PORTS.get(place.scheme, 0))
