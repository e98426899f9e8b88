"""An export's licences, and the model's own in the form that the Hugging Face hub asks for."""

import re
from typing import NamedTuple

LICENCE_FILE = "LICENSE"
_HUB_IDENTIFIERS = re.compile(
    r"mit|isc|zlib|unlicense|apache-2\.0|bsd-[23]-clause|mpl-2\.0|epl-[12]\.0|agpl-3\.0|gpl-[23]\.0|lgpl-(2\.1|3\.0)|"
    r"cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|cc-by(-nc)?(-sa)?-3\.0|odc-by|odbl|"
    r"((bigscience|creativeml|bigcode)-openrail-m|openrail)|gemma|llama2"
)


class Licences(NamedTuple):
    """As the model's maker states them."""

    model: str | None
    data: str | None
    base: str | None

    def hub_fields(self) -> dict[str, str]:
        """The card's metadata. A licence that the hub does not list needs a name of a-z, 0-9, - and ., and a link."""
        if not self.model:
            return {}
        name = re.sub(r"[^a-z0-9.]+", "-", self.model.lower()).strip("-.")
        # A "+" changes a licence's terms, and is lost from the name.
        if _HUB_IDENTIFIERS.fullmatch(name) and self.model.isascii() and "+" not in self.model:
            return {"license": name}
        return {"license": "other", "license_name": name or "custom", "license_link": LICENCE_FILE}

    def files(self) -> dict[str, bytes]:
        """The file that the card links to, if it does."""
        text = f"The maker of this model states its licence as:\n\n{self.model}\n"
        return {LICENCE_FILE: text.encode(errors="replace")} if "license_link" in self.hub_fields() else {}
