"""One model's prediction, in the API's form."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from PIL import Image

from medcap.analysis.overlays import cut_caption, page_map
from medcap.analysis.pages import thumbnail
from medcap.contracts import Box, Evidence, Neighbour, cover_of, square_to_image
from medcap.data.images import load_image
from medcap.features.pixels import central_crop, load_square
from medcap.inference.model import Model
from medcap.models.encoders.base import PictureEncoder
from medcap.serving.records import Found
from medcap.serving.schema import Choice, Concept, Explanation, HeatMap, KeySlice, RunAnswer, SimilarCase
from medcap.serving.table import run_cells

MOST_SIMILAR = 25
_LONGEST_SIDE = 512


def answer(run: str, model: Model, record: Found, *, explain: bool) -> RunAnswer:
    images = record.images
    (found,) = model.stream([("", images)], explain=explain)

    def rated(label: str) -> Concept:
        return Concept(label=label, name=found.names.get(label), confidence=found.confidences.get(label))

    said = found.concepts if model.about.has_labels else None
    others = sorted(found.confidences, key=lambda label: -found.confidences[label])
    result = RunAnswer(
        run=run,
        images=len(images),
        concepts=None if said is None else list(map(rated, said)),
        runners_up=[rated(label) for label in others if label not in (said or ())],
        values={column: None if value == "" else value for column, value in found.values.items()},
        choices=[
            Choice(column=column, value=value or None, confidences=found.choice_confidences[column])
            for column, value in found.choices.items()
        ],
        caption=found.caption,
        flags=list(found.flags),
        notes=list(record.notes),
        cells=[cell for _, cell in run_cells(model, found)],
    )
    if explain:
        seen = cache(lambda image: _as_seen(model, load_image(image), found.evidence))
        evidence = [seen(found.image_of(one.token, images))[1][at] for at, one in enumerate(found.evidence)]
        parts, maps = cut_caption(found.caption or "", evidence)
        if found.caption is None:
            maps = [
                {"at": concept_evidence.token, **page_map(concept_evidence)} for concept_evidence in evidence
            ]
        result.explanation = Explanation(
            picture=seen(cover_of(images))[0],
            caption_parts=parts,
            maps=[HeatMap(**heat_map) for heat_map in maps],
            key_slices=[
                KeySlice(
                    at=label,
                    source=record.names.get(key.image.member),
                    place=key.place,
                    slice=key.slice,
                    picture=seen(found.image_of(label, images))[0],
                )
                for label, key in found.key_slices.items()
                if len(images) > 1
            ],
            similar=[
                _similar(model, near)
                for near in found.neighbours[:MOST_SIMILAR]
                if model.about.provenance.public
            ],
        )
    return result


def _as_seen(model: Model, image: Image.Image, maps: Sequence[Evidence]) -> tuple[str, list[Evidence]]:
    """The first encoder's pixels as a data URI, and the maps with their boxes in shares of those pixels."""
    encoder = next((need.encoder for need in model.predictor.needs()), None)
    if encoder is None or isinstance(encoder, PictureEncoder):
        return thumbnail(image, _LONGEST_SIDE), [evidence.on(image.size) for evidence in maps]
    framing = encoder.framing
    pixels = central_crop(load_square(image, framing), framing.size)
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(png := io.BytesIO(), "PNG", compress_level=3)
    uri = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode("ascii")
    shown = framing.box if framing.stretch else square_to_image(framing.box, image.size)
    return uri, [_within(shown, evidence.on(image.size)) for evidence in maps]


def _within(shown: Box, evidence: Evidence) -> Evidence:
    """A copy of a heat map whose box is in shares of the part that is shown, not of the whole image."""
    left, top, right, bottom = (
        (edge - near) / (far - near)
        for edge, near, far in zip(evidence.box, shown[:2] * 2, shown[2:] * 2, strict=True)
    )
    return replace(evidence, box=(left, top, right, bottom))


def _similar(model: Model, near: Neighbour) -> SimilarCase:
    if isinstance(near.answer, str):
        return SimilarCase(similarity=near.similarity, concepts=None, caption=near.answer)
    names = model.about.concept_names
    concepts = [Concept(label=label, name=names.get(label), confidence=None) for label in near.answer]
    return SimilarCase(similarity=near.similarity, concepts=concepts, caption=None)
