"""From a plan and its data to a model that is ready to train, or to the one that a run has saved."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path

import torch

from medcap.contracts import Record
from medcap.errors import MedcapError, listing
from medcap.inference import Predictor
from medcap.inference.builder import PARTS
from medcap.inference.checkpoint import CheckpointMeta, load_checkpoint, read_header
from medcap.inference.choice_decision import ChoiceValues
from medcap.inference.memory import shuffle_cases
from medcap.inference.provenance import Cases, Provenance
from medcap.models.encoders.base import inferring
from medcap.runs.plan import Plan
from medcap.runs.validation import settle_validation
from medcap.scoring.blind import WORD_LISTS, blind_for_records
from medcap.scoring.choices import column_values
from medcap.scoring.constant_captions import constant_captions
from medcap.text import Codec
from medcap.text.private_words import private_words
from medcap.text.spelling import value_key
from medcap.training import BaseModule, DataModule

log = logging.getLogger(__name__)
MOST_VALUES = 4096


def prepare_data(plan: Plan, data: DataModule) -> None:
    """Read a new run's data, and refuse what its model cannot learn from or be chosen by."""
    data.setup("fit")
    train, columns = data.records["train"], data.source.corpus.choice_columns
    plan.check_outputs(columns, any(record.truth(plan.task) is not None for record in train))
    for column in columns:
        _choice_values(column, train)
    settle_validation(plan, data)
    unknown = sum(bool(record.unknown) for record in train)
    if unknown and plan.task == "concepts" and plan.learns_sequences:
        raise MedcapError(
            f"{unknown:,} training records have unknown labels, which this model would learn as absent. Use "
            "model=tagger, kernel or knn, which leave them out. If they are absent, say so with data.blank=absent "
            "and data.uncertain=absent."
        )


def rare_words(plan: Plan, data: DataModule) -> frozenset[str]:
    """The words that no vocabulary of this run may have."""
    is_private = plan.task == "captions" and not data.source.corpus.public
    return private_words(data.records["train"], plan.fewest_patients) if is_private else frozenset()


def new_predictor(plan: Plan, data: DataModule, device: torch.device) -> Predictor:
    train, columns = data.records["train"], data.source.corpus.choice_columns
    truths = [truth for record in train if (truth := record.truth(plan.task)) is not None]
    values = {column: _choice_values(column, train) for column in columns}
    predictor = plan.predictor(truths, values, has_labels=bool(truths), private_words=rare_words(plan, data))
    predictor.concept_names = data.source.corpus.concept_names
    _check_learnt_values(predictor, values)
    if predictor.holds_training_data:
        log.info("This model's checkpoint holds the training images' ids, features and labels or text.")
    return predictor.to(device)


def new_module(plan: Plan, data: DataModule, device: torch.device) -> BaseModule:
    """A module with its vocabulary and its first weights, which `data` then serves."""
    predictor = new_predictor(plan, data, device)
    module = plan.module(predictor).to(device)
    module.meta = data.world.on_rank_zero(lambda: checkpoint_meta(plan, data, predictor))
    plan.take_module_weights(module)
    data.serve(module)
    if not plan.starts_from_model:
        train, val = data.examples("train"), data.examples("val")
        with inferring(predictor):
            predictor.fit(train, val)
            if not data.source.corpus.public:
                shuffle_cases(predictor)
    elif plan.task == "concepts" and predictor.has_labels:
        _check_inherited_concepts(module.codec, data)
    return module


def checkpoint_meta(plan: Plan, data: DataModule, predictor: Predictor | None = None) -> CheckpointMeta:
    task, corpus, records = plan.task, data.source.corpus, data.records
    predictor = predictor or Predictor(task)
    train, val = ([record.truth(task) or () for record in records[split]] for split in ("train", "val"))
    labels = predictor.known_labels() or sorted({concept for truth in train for concept in truth})
    seen = {concept for split in (train, val) for truth in split for concept in truth}
    blind = blind_for_records(
        task, records["train"], records["val"], predictor.choice_values, skip_empty=corpus.skip_empty
    )
    for name in WORD_LISTS if (rare := rare_words(plan, data)) else ():
        blind[name] = " ".join(word for word in str(blind[name]).split() if word not in rare)
    left_out = {"training_copies": len(data.source.copies), "partial_training": "train" in corpus.partial}
    return CheckpointMeta(
        data=plan.config["data"],
        synthetic=corpus.synthetic,
        skip_empty=corpus.skip_empty,
        concept_names={key: name for key, name in corpus.concept_names.items() if key in seen},
        concept_types={key: name for key, name in corpus.concept_types.items() if key in seen},
        blind=blind | constant_captions(plan.scores, train, val, plan.rules),
        scores=plan.scores_of(predictor),
        claim_vocabulary=plan.rules.claim_vocabulary.to_dict() if plan.rules.claim_vocabulary else None,
        provenance=_provenance(plan, data),
        seen_validation=data.seen_validation,
        left_out={key: value for key, value in left_out.items() if value},
        refitted=data.refit,
        bertscore_model=plan.rules.bertscore_model,
        unit=corpus.unit,
        folder_height=corpus.folder_height,
        choices=dict(predictor.choice_values),
        has_labels=predictor.has_labels,
        labels=labels if task == "concepts" else [],
    )


def _provenance(plan: Plan, data: DataModule) -> Provenance:
    train, contents, public = data.records["train"], data.source.contents, data.source.corpus.public
    has_patients = all(any(name.source != "study" for name in record.identifiers) for record in train)
    own = Provenance(
        trained=Cases.of(train, contents),
        tuned=Cases() if data.refit else Cases.of(data.records["val"], contents),
        images=sum(len({image[:3] for image in record.images}) for record in train),
        patients=len({record.group for record in train if record.identifiers} - {None}),
        public=public,
        common_words=public or plan.task != "captions" or (plan.fewest_patients > 1 and has_patients),
    )
    return reduce(or_, plan.earlier, own)


def saved_predictor(plan: Plan, path: Path) -> tuple[Predictor, CheckpointMeta]:
    """Open one of the run's own checkpoints. It may build only the classes and scores that the config names."""
    recipe = read_header(path)["recipe"]
    for group in (*PARTS, "model"):
        saved, named = ((part.get(group) or {}).get("_target_") for part in (recipe, plan.config))
        if saved != named:
            raise MedcapError(
                f"{path} has the {group} '{saved}', which config.yaml does not name. Restore the file."
            )
    predictor, meta = load_checkpoint(path, trust=plan.trusts(recipe))
    return predictor, replace(
        meta,
        data=plan.config["data"],
        scores=plan.scores_of(predictor),
        bertscore_model=plan.rules.bertscore_model,
    )


def _choice_values(column: str, train: Sequence[Record]) -> list[str]:
    if not (values := column_values(column, (record.choices for record in train))):
        raise MedcapError(
            f"The choice column '{column}' is blank in every training record. Fill it in, or leave it out."
        )
    if len(values) > MOST_VALUES:
        raise MedcapError(
            f"The choice column '{column}' has {len(values):,} different values, and the limit is "
            f"{MOST_VALUES:,}. Merge some, or leave it out."
        )
    return values


def _check_learnt_values(predictor: Predictor, values: ChoiceValues) -> None:
    """An ensemble and `init.model` bring their own columns and values."""
    if set(predictor.choice_values) != set(values):
        raise MedcapError(
            f"These runs have the choice columns [{listing(predictor.choice_values)}], and this data has "
            f"[{listing(values)}]. Give the same with data.choice_columns=."
        )
    for column, own in values.items():
        known = set(map(value_key, predictor.choice_values[column]))
        if new := [value for value in own if value_key(value) not in known]:
            log.warning(
                "This model was not built with these values of '%s', and never gives them: %s.",
                column,
                listing(new, 5),
            )


def _check_inherited_concepts(codec: Codec, data: DataModule) -> None:
    known = {codec.token(index).upper() for index in range(len(codec))}
    counts = Counter(concept for record in data.records["train"] for concept in record.concepts or ())
    if not (new := [concept for concept, _ in counts.most_common() if concept.upper() not in known]):
        return
    message = (
        f"{len(new):,} of the {len(counts):,} training concepts are not in init.model's vocabulary, and cannot "
        f"be learnt: {listing(new, 5)}. To learn them, take the encoder alone, with init.encoder=RUN."
    )
    if len(new) == len(counts):
        raise MedcapError(message)
    log.warning("%s", message)
