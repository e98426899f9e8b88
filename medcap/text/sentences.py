"""Writes claims as one English caption: "Axial CT image of the abdomen showing a cyst on the left, with no ascites"."""

from collections.abc import Sequence

from medcap.text.claims import Claim, Vocabulary

_PICTURE_NOUNS = ("gram", "graph", "image", "ray", "scan")


def write_caption(vocabulary: Vocabulary, claims: Sequence[Claim]) -> str:
    """Of each facet's affirmed values it writes the narrowest. A side is written with its finding."""
    sides = {claim.about: claim.value for claim in claims if claim.facet == "side"}

    def stated(facet: str, status: str = "affirmed") -> list[str]:
        values = [claim.value for claim in claims if (claim.facet, claim.status) == (facet, status)]
        # "A tumour" makes "a mass" needless, and "no mass" makes "no tumour" needless.
        pairs = [(a, b) for a in values for b in vocabulary.lineage(facet, a) if b != a and b in values]
        needless = {broad if status == "affirmed" else narrow for narrow, broad in pairs}
        return [value for value in values if value not in needless]

    def with_side(value: str) -> str:
        words = vocabulary.say("finding", value)
        if value not in sides:
            return words
        side = vocabulary.say("side", sides[value])
        return f"{words} on both sides" if side == "bilateral" else f"{words} on the {side}"

    words = [vocabulary.say("plane", value) for value in stated("plane")]
    words += ["contrast-enhanced"] * bool(stated("contrast")) + ["non-contrast"] * bool(
        stated("contrast", "negated")
    )
    words += [vocabulary.say("modality", value) for value in stated("modality")]
    if not (words and words[-1].endswith(_PICTURE_NOUNS)):
        words.append("image")
    if regions := [vocabulary.say("region", value) for value in stated("region")]:
        words.append(f"of the {_series(regions, 'and')}")
    seen = [with_side(value) for value in stated("finding")]
    absent = [_without_article(vocabulary.say("finding", value)) for value in stated("finding", "negated")]
    parts = [_series(seen, "and")] * bool(seen) + [f"no {_series(absent, 'or')}"] * bool(absent)
    text = " ".join(words) if words != ["image"] else "medical image"
    text += f" showing {', with '.join(parts)}" if parts else ""
    return f"{text[0].upper()}{text[1:]}."


def _without_article(words: str) -> str:
    return words.removeprefix("a ").removeprefix("an ")


def _series(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(items[:-1]), "".join(items[-1:]))))
