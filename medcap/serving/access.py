"""Who may use the server: whoever has its token, since every account of a shared machine can reach it."""

import hmac
import ipaddress
import logging
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from medcap.errors import MedcapError

log = logging.getLogger(__name__)
TOKEN_VARIABLE = "MEDCAP_TOKEN"
_MAKE_A_TOKEN = 'To make one: python -c "import secrets; print(secrets.token_urlsafe())"'


@dataclass(frozen=True)
class Access:
    is_local: bool = True
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    is_made: bool = True
    """Whether medcap made the token, so that the user must be told it."""

    @classmethod
    def read(cls, host: str, token_file: Path | None) -> Self:
        """The file's token, the environment's, or a new one. Other users could read one on the command line."""
        token = os.environ.get(TOKEN_VARIABLE) or None
        if token_file is not None:
            token = token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
            raise MedcapError(
                f"The token in {token_file or TOKEN_VARIABLE} must be 16 or more ASCII characters, with no space. "
                + _MAKE_A_TOKEN
            )
        if not is_loopback(host):
            log.warning("The token and the images travel unencrypted, unless an HTTPS proxy stands in front.")
        return cls(is_loopback(host)) if token is None else cls(is_loopback(host), token, is_made=False)

    def is_foreign(self, host: str, origin: str | None) -> bool:
        """Whether these headers show another site at work, which a browser would let reach a loopback port."""
        name = re.sub(r":\d+$", "", host).strip("[]")
        return self.is_local and not (is_loopback(name) and origin in (None, f"http://{host}"))

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.token.encode())


def is_loopback(host: str) -> bool:
    """Whether a host is `localhost` or a loopback address.

    No name is looked up, because whoever owns a name chooses its address.
    """
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
