"""From a plan and its data to a model that is ready to train, or to the one that a run has saved."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from medcap.errors import MedcapError, listing
from medcap.inference import Predictor
from medcap.inference.builder import PARTS
from medcap.inference.checkpoint import CheckpointMeta, load_checkpoint, read_header
from medcap.models.encoders.base import inferring
from medcap.runs.leakage import short_digests
from medcap.runs.plan import Plan
from medcap.scoring import blind_answers
from medcap.text import Codec
from medcap.training import BaseModule, DataModule

log = logging.getLogger(__name__)


def new_predictor(plan: Plan, data: DataModule, device: torch.device) -> Predictor:
    predictor = plan.predictor([record.truth(plan.task) or () for record in data.records["train"]])
    if predictor.holds_training_data:
        log.warning("This model's checkpoint holds the training images' ids, features and labels or text.")
    return predictor.to(device)


def new_module(plan: Plan, data: DataModule, device: torch.device) -> BaseModule:
    """A module with its vocabulary and its first weights, which `data` then serves."""
    predictor = new_predictor(plan, data, device)
    module = plan.module(predictor).to(device)
    module.meta = data.world.on_rank_zero(lambda: checkpoint_meta(plan, data))
    plan.take_module_weights(module)
    data.serve(module)
    if not plan.starts_from_model:
        train, val = data.examples("train"), data.examples("val")
        with inferring(predictor):
            predictor.fit(train, val)
    elif plan.task == "concepts":
        _check_inherited_concepts(module.codec, data)
    return module


def checkpoint_meta(plan: Plan, data: DataModule) -> CheckpointMeta:
    task, corpus = plan.task, data.source.corpus
    train, val = ([record.truth(task) or () for record in data.records[split]] for split in ("train", "val"))
    seen = {concept for split in (train, val) for truth in split for concept in truth}
    return CheckpointMeta(
        data=plan.config["data"],
        synthetic=corpus.synthetic,
        skip_empty=corpus.skip_empty,
        concept_names={key: name for key, name in corpus.concept_names.items() if key in seen},
        concept_types={key: name for key, name in corpus.concept_types.items() if key in seen},
        blind=blind_answers(task, train, val, skip_empty=corpus.skip_empty),
        scores=plan.scores,
        seen=" ".join(sorted(short_digests(data.records["train"], data.store.digests))),
        refitted=data.refit,
        bertscore_model=plan.rules.bertscore_model,
        unit=corpus.unit,
        folder_height=corpus.folder_height,
    )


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
        meta, data=plan.config["data"], scores=plan.scores, bertscore_model=plan.rules.bertscore_model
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
