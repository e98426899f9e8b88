"""What the name of a finding stands for: a finding of the vocabulary, or one of CheXpert's observations."""

from collections.abc import Sequence

from medcap.errors import MedcapError
from medcap.text.claims import Vocabulary
from medcap.text.statements import words_of

PRESET = "chexpert"
NO_FINDING = "No Finding"
SUPPORT_DEVICES = "Support Devices"
CHEXPERT: dict[str, tuple[str, ...]] = {
    NO_FINDING: (),
    "Enlarged Cardiomediastinum": ("mediastinal widening",),
    "Cardiomegaly": ("cardiomegaly",),
    "Lung Opacity": ("opacity",),
    "Lung Lesion": ("nodule", "nodularity", "mass", "cavitation"),
    "Edema": ("oedema",),
    "Consolidation": ("consolidation",),
    "Pneumonia": ("pneumonia",),
    "Atelectasis": ("atelectasis",),
    "Pneumothorax": ("pneumothorax",),
    "Pleural Effusion": ("pleural effusion",),
    "Pleural Other": ("pleural thickening",),
    "Fracture": ("fracture",),
    SUPPORT_DEVICES: ("catheter", "tube", "pacemaker", "stent"),
}
"""The 14 observations of Irvin and others (2019), in their table's order, with the vocabulary's findings for each."""
OF_THE_LUNGS = ("Lung Opacity", "Lung Lesion", "Edema", "Consolidation")
"""The observations whose findings also occur elsewhere in the body, where they do not count."""


def of_the_lungs(names: Sequence[str]) -> set[str]:
    """The names that stand for such observations. A plain "edema" does so only among all of CheXpert's 14."""
    given = {tuple(words_of(name)): name for name in names}
    is_preset = all(tuple(words_of(name)) in given for name in CHEXPERT)
    wanted = (tuple(words_of(name)) for name in OF_THE_LUNGS if is_preset or name.startswith("Lung"))
    return {given[words] for words in wanted if words in given}


def expanded(names: Sequence[str]) -> list[str]:
    """The names, with the preset's in place of `chexpert`. One that is repeated or has no word is refused."""
    found = [one for name in names for one in (CHEXPERT if name.casefold() == PRESET else [name])]
    seen: set[tuple[str, ...]] = set()
    for name in found:
        if not (words := tuple(words_of(name))) or "*" in name or "|" in name:
            raise MedcapError(
                f"'{name}' is not the name of a finding. Give plain words, such as pleural effusion."
            )
        if words in seen:
            raise MedcapError(f"The finding '{name}' is asked for twice. Name it once.")
        seen.add(words)
    return found


def is_no_finding(name: str) -> bool:
    return words_of(name) == words_of(NO_FINDING)


def values_of(name: str, vocabulary: Vocabulary) -> tuple[str, ...] | None:
    """The vocabulary's findings that a name stands for, in any case, number and spelling.

    Returns:
        None if the name is not known. `No Finding` stands for none.
    """
    words = words_of(name)
    for value in vocabulary.values("finding"):
        if words == words_of(value):
            return (value,)
    for observation, values in CHEXPERT.items():
        if words == words_of(observation) and all(vocabulary.has("finding", value) for value in values):
            return values
    return None
