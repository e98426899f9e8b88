"""The options of `score` that set up the claim scores, BLEURT and image-caption similarity."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medcap.data.discovery import find_images
from medcap.data.images import load_image
from medcap.errors import MedcapError, listing
from medcap.formats.by_id import respelled
from medcap.scoring import ScoreRules
from medcap.scoring.registry import CLAIM_SCORES
from medcap.scoring.similarity import check_trust
from medcap.text.claims import load_vocabulary

log = logging.getLogger(__name__)


def caption_rules(
    rules: ScoreRules,
    names: Sequence[str],
    *,
    claim_vocabulary: Path | None,
    bleurt_model: str,
    similarity_model: str,
    images: Path | None,
    trust: bool,
) -> ScoreRules:
    """`rules` with these options. One that none of the scores in `names` uses is refused."""
    for key, given, users in (
        ("claim_vocabulary", claim_vocabulary, CLAIM_SCORES),
        ("bleurt_model", bleurt_model != ScoreRules.bleurt_model, ("bleurt",)),
        ("similarity_model", similarity_model != ScoreRules.similarity_model, ("similarity",)),
        ("images", images, ("similarity",)),
        ("trust", trust, ("similarity",)),
    ):
        if given and set(users).isdisjoint(names):
            raise MedcapError(f"{key}= has no effect on these scores. Add task=captions scores=[{users[0]}].")
        if given and key.endswith("_model"):
            log.warning("With another %s=, the figure does not compare with the organisers'.", key)
    if "similarity" in names:
        if images is None:
            raise MedcapError("similarity compares each caption with its image. Add images=DIR.")
        check_trust(similarity_model, trust)
    return replace(
        rules,
        claim_vocabulary=load_vocabulary(claim_vocabulary),
        bleurt_model=bleurt_model,
        similarity_model=similarity_model,
        trust=trust,
    )


def with_images(rules: ScoreRules, images: Path | None, ids: Sequence[str], source: Path) -> ScoreRules:
    """`rules` with a way to open the image of each of `ids`, which come from `source`."""
    if images is None:
        return rules
    found = respelled(dict(find_images(images)), images, ids, source)
    if missing := [name for name in ids if name not in found]:
        raise MedcapError(
            f"{images} has no image for {len(missing):,} id(s) of {source}: {listing(missing)}. "
            "Check that the two belong together, or name the images to score with ids=FILE."
        )
    return replace(rules, open_image=lambda name: load_image(found[name]))
