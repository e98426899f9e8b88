"""Maps for the labels that a prediction has none for, such as those that the model missed."""

from collections.abc import Sequence
from dataclasses import replace

from medcap.analysis.report.study import Study
from medcap.contracts import ImageRef, KeySlice
from medcap.data.images import stored_index
from medcap.errors import MedcapError
from medcap.inference.key_slices import key_evidence
from medcap.inference.probabilities import rated_classes
from medcap.models.cpu_kernels import inferring
from medcap.progress import track


def with_extra_maps(study: Study, wanted: Sequence[tuple[int, str]], budget: int) -> Study:
    """The study with more maps in its predictions. A model that cannot draw them leaves it as it is.

    Args:
        study: Its `predictor_of` draws them.
        wanted: Records' places, the most wanted first, each with the key of one label, or "" for all of its labels.
        budget: How many images may be encoded. Each map encodes its record's images again.
    """
    if study.predictor_of is None:
        return study
    predictions = list(study.predictions)
    jobs = sorted(_affordable(study, wanted, budget), key=lambda job: study.records[job[0]].fold or 0)
    for place, key in track(jobs, "Drawing maps", len(jobs)):
        record, found = study.records[place], predictions[place]
        predictor = study.predictor_of(record.fold or 0)
        spellings = {label.upper(): label for label in rated_classes(predictor)}
        if key not in spellings:  # The model never learnt it.
            continue
        try:
            with inferring(predictor):
                image, evidence = key_evidence(predictor, record.images, spellings[key])
        except MedcapError:
            break
        slices = dict(found.key_slices)
        if len(record.images) > 1 and isinstance(image, ImageRef):
            slices[evidence.token] = KeySlice(image, stored_index(image), record.images.index(image))
        predictions[place] = replace(found, evidence=(*found.evidence, evidence), key_slices=slices)
    return replace(study, predictions=predictions)


def _affordable(study: Study, wanted: Sequence[tuple[int, str]], budget: int) -> list[tuple[int, str]]:
    jobs: dict[tuple[int, str], None] = {}
    for place, only in wanted:
        record, found = study.records[place], study.predictions[place]
        mapped = {one.token.upper() for one in found.evidence}
        for target in (target for target in study.targets if target.has_classes):
            statements, unlearnt = target.statements(record, found), set(target.new_classes(record))
            for label in (*(statements.true or ()), *statements.said):
                key = label.upper()
                if only not in ("", key) or key in mapped or label in unlearnt or (place, key) in jobs:
                    continue
                if (budget := budget - len(record.images)) < 0:
                    return list(jobs)
                jobs[place, key] = None
    return list(jobs)
