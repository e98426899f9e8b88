"""From a plan and its data to a model that is ready to train, or to the one that a run has saved."""

import logging
from collections import Counter
from dataclasses import replace
from functools import reduce
from operator import or_

import torch

from medcap.errors import MedcapError, listing
from medcap.inference import Predictor
from medcap.inference.builder import PARTS
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.inference.memory import shuffle_cases
from medcap.inference.provenance import Cases, Provenance
from medcap.jobs.plan import Plan
from medcap.jobs.validation import settle_validation
from medcap.models.cpu_kernels import inferring
from medcap.scoring.blind import WORD_LISTS
from medcap.targets import COLUMN_KINDS, ColumnTarget, Targets, columns_called
from medcap.text import Codec
from medcap.text.private_words import private_words
from medcap.training import BaseModule, DataModule

log = logging.getLogger(__name__)


def prepare_data(plan: Plan, data: DataModule) -> None:
    """Read a new run's data, and refuse what its model cannot learn from or be chosen by."""
    data.setup("fit")
    train, main = data.records["train"], plan.named.main
    plan.check_targets(
        Targets(main, columns_called(data.source.corpus.columns), any(map(main.is_known, train)))
    )
    _learnt_columns(data)
    settle_validation(plan, data)
    unknown = sum(bool(record.unknown) for record in train)
    if unknown and main.is_labels and plan.learns_sequences:
        raise MedcapError(
            f"{unknown:,} training records have unknown labels, which this model would learn as absent. Use "
            "model=tagger, kernel or knn, which leave them out. If they are absent, say so with data.blank=absent "
            "and data.uncertain=absent."
        )


def rare_words(plan: Plan, data: DataModule) -> frozenset[str]:
    """The words that no vocabulary of this run may have."""
    is_private = not (plan.named.main.is_labels or data.source.corpus.public)
    return private_words(data.records["train"], plan.fewest_patients) if is_private else frozenset()


def new_predictor(plan: Plan, data: DataModule, device: torch.device) -> Predictor:
    train, columns = data.records["train"], _learnt_columns(data)
    truths = [truth for record in train if (truth := record.truth(plan.task)) is not None]
    predictor = plan.predictor(
        truths,
        columns,
        has_labels=bool(truths),
        has_stacks=any(len(record.images) > 1 for record in train),
        private_words=rare_words(plan, data),
    )
    predictor.concept_names = data.source.corpus.concept_names
    _check_own_columns(predictor.targets, data)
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
    elif predictor.targets.rates_labels:
        _check_inherited_concepts(module.codec, data)
    return module


def checkpoint_meta(plan: Plan, data: DataModule, predictor: Predictor) -> CheckpointMeta:
    task, corpus, records = plan.task, data.source.corpus, data.records
    targets = predictor.targets.under(corpus.skip_empty, plan.rules)
    train, val = ([record.truth(task) or () for record in records[split]] for split in ("train", "val"))
    labels = predictor.known_labels() or sorted({concept for truth in train for concept in truth})
    seen = {concept for split in (train, val) for truth in split for concept in truth}
    blind = targets.blind_answers(records["train"], records["val"], plan.scores)
    for name in WORD_LISTS if (rare := rare_words(plan, data)) else ():
        blind[name] = " ".join(word for word in str(blind[name]).split() if word not in rare)
    left_out = {"training_copies": len(data.source.copies), "partial_training": "train" in corpus.partial}
    left_out["training_read_by_rules"] = corpus.read_by_rules and targets.main.is_labels
    return CheckpointMeta(
        data=plan.config["data"],
        synthetic=corpus.synthetic,
        skip_empty=corpus.skip_empty,
        concept_names={key: name for key, name in corpus.concept_names.items() if key in seen},
        concept_types={key: name for key, name in corpus.concept_types.items() if key in seen},
        blind=blind,
        scores=plan.scores_of(predictor),
        claim_vocabulary=plan.rules.claim_vocabulary.to_dict() if plan.rules.claim_vocabulary else None,
        provenance=_provenance(plan, data),
        seen_validation=data.seen_validation,
        left_out={key: value for key, value in left_out.items() if value},
        refitted=data.refit,
        bertscore_model=plan.rules.bertscore_model,
        unit=corpus.unit,
        folder_height=corpus.folder_height,
        task=task,
        columns=[column.stored() for column in targets.columns],
        has_labels=targets.has_labels,
        labels=labels if targets.main.is_labels else [],
    )


def _provenance(plan: Plan, data: DataModule) -> Provenance:
    train, contents, public = data.records["train"], data.source.contents, data.source.corpus.public
    has_patients = all(any(name.source != "study" for name in record.identifiers) for record in train)
    provenance = Provenance(
        trained=Cases.of(train, contents),
        tuned=Cases() if data.refit else Cases.of(data.records["val"], contents),
        images=sum(len({image[:3] for image in record.images}) for record in train),
        patients=len({record.group for record in train if record.identifiers} - {None}),
        public=public,
        common_words=public or plan.named.main.is_labels or (plan.fewest_patients > 1 and has_patients),
    )
    return reduce(or_, plan.earlier, provenance)


def saved_predictor(plan: Plan, checkpoint: Checkpoint) -> tuple[Predictor, CheckpointMeta]:
    """Open one of the run's own checkpoints. It may build only the classes and scores that the config names."""
    recipe, path = checkpoint.recipe, checkpoint.path
    for group in (*PARTS, "model"):
        saved, named = ((part.get(group) or {}).get("_target_") for part in (recipe, plan.config))
        if saved != named:
            raise MedcapError(
                f"{path} has the {group} '{saved}', which config.yaml does not name. Restore the file."
            )
    predictor = checkpoint.predictor(trust=plan.trusts(recipe))
    return predictor, replace(
        checkpoint.about,
        data=plan.config["data"],
        scores=plan.scores_of(predictor),
        bertscore_model=plan.rules.bertscore_model,
    )


def _learnt_columns(data: DataModule) -> list[ColumnTarget]:
    learnt = []
    for column in columns_called(data.source.corpus.columns):
        if not (cells := column.known_cells(data.records["train"])):
            raise MedcapError(
                f"The {column.kind} column '{column.name}' is blank in every training record. "
                "Fill it in, or leave it out."
            )
        learnt.append(column.learn(column.name, cells))
    return learnt


def _check_own_columns(targets: Targets, data: DataModule) -> None:
    """An ensemble and `init.model` bring their own columns, with what they have learnt of them."""
    if targets.kinds != (given := data.source.corpus.columns):
        kinds = dict.fromkeys([*targets.kinds.values(), *given.values()])
        raise MedcapError(
            f"These runs have the {targets.columns_title} [{listing(targets.names)}], and this data has "
            f"[{listing(given)}]. Give the same with {listing(f'data.{COLUMN_KINDS[k].option()}=' for k in kinds)}."
        )
    for column in targets.columns:
        if new := dict.fromkeys(
            name for record in data.records["train"] for name in column.new_classes(record)
        ):
            log.warning(
                "This model was not built with these values, and never gives them: %s.", listing(new, 5)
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
