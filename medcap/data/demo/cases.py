"""What each phantom shows, and the concepts and caption that describe it. No pixels are made here."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from medcap.contracts import Box


class Concept(NamedTuple):
    cui: str
    name: str
    semantic_type: str


class Modality(NamedTuple):
    concept: Concept
    anatomy: Concept
    size: tuple[int, int]
    """Width and height in pixels."""
    field: Box
    """The ellipse within this box holds the findings' centres."""
    openings: tuple[str, ...]


class Finding(NamedTuple):
    concept: Concept
    phrases: tuple[str, ...]


class Context(NamedTuple):
    """A concept that no pixel shows. It is drawn by chance, and only if the one before it was."""

    concept: Concept
    chance: float
    phrase: str


_PROCEDURE, _REGION, _ORGAN = (
    "Diagnostic Procedure",
    "Body Location or Region",
    "Body Part, Organ, or Organ Component",
)
MODALITIES = {
    "xray": Modality(
        Concept("C1306645", "Plain x-ray", _PROCEDURE),
        Concept("C0817096", "Chest", _REGION),
        (224, 272),
        (0.19, 0.2, 0.81, 0.8),
        ("Chest radiograph", "Frontal chest radiograph", "Plain radiograph of the chest"),
    ),
    "ct": Modality(
        Concept("C0040405", "X-Ray Computed Tomography", _PROCEDURE),
        Concept("C0000726", "Abdomen", _REGION),
        (288, 224),
        (0.19, 0.23, 0.81, 0.77),
        ("Axial CT of the abdomen", "CT scan of the abdomen", "Abdominal CT"),
    ),
    "mri": Modality(
        Concept("C0024485", "Magnetic Resonance Imaging", _PROCEDURE),
        Concept("C0006104", "Brain", _ORGAN),
        (240, 240),
        (0.24, 0.19, 0.76, 0.81),
        ("Axial MRI of the brain", "Brain MRI", "MRI scan of the brain"),
    ),
    "ultrasound": Modality(
        Concept("C0041618", "Ultrasonography", _PROCEDURE),
        Concept("C0023884", "Liver", _ORGAN),
        (300, 225),
        (0.24, 0.32, 0.76, 0.8),
        ("Ultrasound of the liver", "Liver ultrasound", "Transverse ultrasound of the liver"),
    ),
}
FINDINGS = {
    "cyst": Finding(Concept("C0010709", "Cyst", "Disease or Syndrome"), ("a cyst", "a thin-walled cyst")),
    "nodule": Finding(Concept("C0028259", "Nodule", "Acquired Abnormality"), ("a nodule", "a round nodule")),
    "abscess": Finding(
        Concept("C0000833", "Abscess", "Disease or Syndrome"), ("an abscess", "a layered abscess")
    ),
    "tumour": Finding(
        Concept("C0027651", "Neoplasms", "Neoplastic Process"), ("a tumour", "a spiculated tumour")
    ),
    "calcification": Finding(
        Concept("C0006663", "Calcinosis", "Pathologic Function"),
        ("calcifications", "clustered calcifications"),
    ),
    "stent": Finding(Concept("C0038257", "Stent, device", "Medical Device"), ("a stent", "a mesh stent")),
}
_CONTEXTS = (
    Context(Concept("C0015967", "Fever", "Sign or Symptom"), 0.4, "had a fever"),
    Context(Concept("C0003232", "Antibiotics", "Antibiotic"), 0.85, "received antibiotics"),
    Context(Concept("C0019993", "Hospitalization", "Health Care Activity"), 0.7, "stayed in hospital"),
)
NON_VISUAL = tuple(context.concept.cui for context in _CONTEXTS)
CONCEPTS = (
    *(concept for modality in MODALITIES.values() for concept in (modality.concept, modality.anatomy)),
    *(finding.concept for finding in FINDINGS.values()),
    *(context.concept for context in _CONTEXTS),
)
_FINDING_COUNT_WEIGHTS = (1, 3, 4, 2)  # For 0, 1, 2 and 3 findings.


@dataclass(frozen=True)
class Case:
    modality: str
    findings: dict[str, Box]
    concepts: tuple[str, ...]
    caption: str


def invent_case(modality: str, random: Random) -> Case:
    style = MODALITIES[modality]
    count = random.choices(range(len(_FINDING_COUNT_WEIGHTS)), _FINDING_COUNT_WEIGHTS)[0]
    findings = dict(zip(random.sample(list(FINDINGS), count), _places(style, count, random), strict=True))
    contexts = []
    for context in _CONTEXTS:
        if random.random() >= context.chance:
            break
        contexts.append(context)
    concepts = [
        style.concept,
        style.anatomy,
        *(FINDINGS[kind].concept for kind in findings),
        *(context.concept for context in contexts),
    ]
    cuis = tuple(concept.cui for concept in concepts)
    return Case(modality, findings, cuis, _caption(style, findings, contexts, random))


def _places(style: Modality, count: int, random: Random) -> list[Box]:
    """Boxes that are square in pixels, do not touch, and keep off the midline so that each has a side."""
    width, height = style.size
    left, top, right, bottom = style.field
    boxes: list[Box] = []
    while len(boxes) < count:
        across, down = random.uniform(-1, 1), random.uniform(-1, 1)
        x, y = (left + right + across * (right - left)) / 2, (top + bottom + down * (bottom - top)) / 2
        radius = random.uniform(0.09, 0.11) * (width * height) ** 0.5
        box = (x - radius / width, y - radius / height, x + radius / width, y + radius / height)
        if across**2 + down**2 > 1 or abs(x - 0.5) < 0.09:
            continue
        if any(box[0] < b[2] and b[0] < box[2] and box[1] < b[3] and b[1] < box[3] for b in boxes):
            boxes.clear()  # Starting again cannot get stuck, as retrying the last box could.
        else:
            boxes.append(box)
    return boxes


def _caption(style: Modality, findings: dict[str, Box], contexts: list[Context], random: Random) -> str:
    # As on any radiology image, the patient's right is the viewer's left.
    sides = {kind: "right" if box[0] + box[2] < 1 else "left" for kind, box in findings.items()}
    seen = [
        f"{random.choice(FINDINGS[kind].phrases)} on the {sides[kind]}" for kind in FINDINGS if kind in sides
    ]
    seen = seen or [random.choice(("no abnormality", "no focal lesion"))]
    verb = random.choice(("shows", "showing", "demonstrating"))
    caption = f"{random.choice(style.openings)} {verb} {_series(seen)}."
    if contexts:
        caption += f" The patient {_series([context.phrase for context in contexts])}."
    return caption


def _series(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
