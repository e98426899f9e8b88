"""Who may use the server: this computer's own programs and page, or whoever has the token."""

import hmac
import ipaddress
import logging
import os
import re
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
    token: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls, host: str, token_file: Path | None) -> Self:
        """The token is the file's, or else the environment's. Other users could read one on the command line."""
        token = os.environ.get(TOKEN_VARIABLE) or None
        if token_file is not None:
            token = token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
            raise MedcapError(
                f"The token in {token_file or TOKEN_VARIABLE} must be 16 or more ASCII characters, with no space. "
                + _MAKE_A_TOKEN
            )
        if not is_loopback(host):
            if token is None:
                raise MedcapError(
                    f"host={host} lets other computers in, so it needs a token. "
                    f"Set {TOKEN_VARIABLE} or give token_file=FILE. {_MAKE_A_TOKEN}"
                )
            log.warning("The token and the images travel unencrypted, unless an HTTPS proxy stands in front.")
        return cls(is_loopback(host), token)

    def is_foreign(self, host: str, origin: str | None) -> bool:
        """Whether these headers show another site at work, which a browser would let reach a loopback port."""
        name = re.sub(r":\d+$", "", host).strip("[]")
        return self.is_local and not (is_loopback(name) and origin in (None, f"http://{host}"))

    def accepts(self, token: str) -> bool:
        return self.token is None or hmac.compare_digest(token.encode(), self.token.encode())


def is_loopback(host: str) -> bool:
    """No name is looked up, because whoever owns a name chooses its address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
