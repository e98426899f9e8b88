"""A training config turned into objects, so that whatever cannot work is refused before any data is read.

Weights in any other format would be held twice, as autocast keeps a converted copy for the backward pass.
"""

import inspect
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from pytorch_lightning import Callback

from medcap.components import build_component, construct, find_class, instantiate, is_built_in
from medcap.config.columns import may_have_labels, named_columns
from medcap.config.compose import Config
from medcap.contracts import Task, Truth
from medcap.data.corpus import open_source
from medcap.distributed import World
from medcap.errors import MedcapError, check_range, listing
from medcap.formats.tables.headers import name_key
from medcap.inference import EnsemblePredictor, Predictor, SequencePredictor
from medcap.inference.builder import PARTS, Builder
from medcap.inference.checkpoint import Checkpoint
from medcap.inference.provenance import Provenance
from medcap.jobs.initial import take_encoder, take_model
from medcap.losses import SelfCriticalLoss
from medcap.models import Encoder
from medcap.models.encoders.base import PictureEncoder
from medcap.models.encoders.quantization import check_speed
from medcap.runs.loggers import build_trackers
from medcap.scoring import ScoreRules, per_image
from medcap.targets import (
    ColumnTarget,
    Targets,
    column_kind_of,
    columns_called,
    restore_columns,
    score_called,
)
from medcap.text.claims import load_vocabulary
from medcap.text.private_words import FEWEST_PATIENTS
from medcap.training import Augmentation, BaseModule, DataModule, Schedule
from medcap.training.callbacks import FinalValidation
from medcap.training.optimisation import Optimisation
from medcap.training.settings import TrainerSettings
from medcap.training.trainer import build_trainer

log = logging.getLogger(__name__)
_TRAINING_GROUPS = ("loss", "optim", "schedule", "augment", "lr_scheduler", "callbacks")
_DTYPES = {"32-true": "float32", "bf16-mixed": "bfloat16", "16-mixed": "float16"}


@dataclass(frozen=True)
class RunSettings:
    """The config's top-level values."""

    name: str
    seed: int
    out: str | None
    refit: str | None
    cache: bool
    cache_dir: str | None
    select: str
    bertscore_model: str | None
    keep: str
    train_sample: int
    false_alarms: float | None = None
    claim_vocabulary: str | None = None

    def __post_init__(self) -> None:
        if self.keep not in ("best", "last"):
            raise MedcapError(f"keep={self.keep} is not a choice. Use best or last.")
        if not 0 <= self.seed < 2**64 or self.train_sample < 0:
            raise MedcapError("seed and train_sample must be 0 or more, and seed below 2^64.")
        check_range("false_alarms", self.false_alarms, 0.001, 0.5)


class Plan:
    def __init__(self, config: Config) -> None:
        if not isinstance(config["init"], dict):
            raise MedcapError("init= is not an option. Give init.model=RUN or init.encoder=RUN.")
        self.config = config
        self.task: Task = config["task"]
        setting_names = {field.name for field in fields(RunSettings)}
        self.settings = construct(
            RunSettings, {key: config[key] for key in config if key in setting_names}, ""
        )
        self.trainer = TrainerSettings.of(config["trainer"])
        self.data = open_source(config["data"])[1]
        self.trackers = build_trackers(config["logger"] or {})
        self.named = Targets.of(
            self.task, columns_called(named_columns(config["data"])), may_have_labels(config["data"])
        )
        """The targets as far as the config tells them."""
        self.check_targets(self.named, exact=False)
        self.scores = list(dict.fromkeys((self.settings.select, *self.named.main.reported_scores)))
        if self.settings.claim_vocabulary and "claim_vocabulary" in self.named.main.foreign_options:
            raise MedcapError("claim_vocabulary= is for task=captions. Leave it out.")
        self.rules = ScoreRules(
            bertscore_model=self.settings.bertscore_model or ScoreRules.bertscore_model,
            claim_vocabulary=load_vocabulary(path) if (path := self.settings.claim_vocabulary) else None,
        )
        self.trains = config["model"].get("module") is not None
        self.config, self.trainer = with_base_dtype(config, self.trainer, trains=self.trains)
        unused = [group for group in _TRAINING_GROUPS if config.get(group)]
        unused += [f"trainer.{key}" for key in self.trainer.others if key != "_target_"]
        if not self.trains and unused:
            raise MedcapError(
                f"This model takes no gradient step, so it has no {listing(unused)}. Leave that out."
            )
        if self.trains and (absent := [group for group in _TRAINING_GROUPS[:3] if not config[group]]):
            raise MedcapError(f"This model needs a choice of {listing(absent)}. See --help for the choices.")
        self.augmentation = None
        if config["augment"]:
            self.augmentation = build_component(config["augment"], Augmentation, "augment", trusted=True)
        self.callbacks = [
            instantiate(node, Callback, f"callbacks.{name}")
            for name, node in (config.get("callbacks") or {}).items()
            if node is not None
        ]
        self._encoder: Encoder | None = None

    def check_targets(self, targets: Targets, *, exact: bool = True) -> None:
        """Refuse a model or a `select` that does not fit the data. The columns' names are `exact` once it is read."""
        if targets.columns and not (targets.main.is_labels and ColumnTarget in self._model_class.learns):
            options = listing(dict.fromkeys(f"data.{column.option()}" for column in targets.columns))
            raise MedcapError(
                f"This model cannot predict {targets.columns_title} for task={self.task}. Use task=concepts with "
                f"model=kernel, tagger, knn or prior, or leave {options} out."
            )
        targets.check_names()
        _check_select(self.settings.select, targets, exact=exact)

    def scores_of(self, predictor: Predictor) -> list[str]:
        """The scores to report, with `select` first."""
        targets = predictor.targets
        return list(
            dict.fromkeys((*(self.scores if targets.has_labels else self.scores[:1]), *targets.column_scores))
        )

    @property
    def _model_class(self) -> type[Predictor]:
        return find_class(self.config["model"], Predictor, "model", trusted=True)

    @property
    def _takes_columns(self) -> bool:
        """An ensemble learns further columns too, but takes them from its members."""
        return (
            ColumnTarget in self._model_class.learns
            and "columns" in inspect.signature(self._model_class).parameters
        )

    @property
    def is_ensemble(self) -> bool:
        return issubclass(self._model_class, EnsemblePredictor)

    @property
    def learns_sequences(self) -> bool:
        """Whether it learns each whole answer, so that a label which is not in the answer counts as absent."""
        is_rewarded = self.trains and issubclass(
            find_class(self.config["loss"], object, "loss", trusted=True), SelfCriticalLoss
        )
        return issubclass(self._model_class, SequencePredictor) and not is_rewarded

    def dry_run(self, device: torch.device | None = None, scores: bool = True) -> None:
        """Build everything with an empty vocabulary. It also fetches the encoder's weights.

        `scores` is whether this process will compute scores, as only a job's first does.
        """
        if scores and (name := self.settings.select) in ("bertscore", "bleurt"):
            # Its model must load before an epoch is spent.
            per_image(name, [("a",)], ["a"], rules=replace(self.rules, device=str(device or "cpu")))
        predictor = self.predictor(None, self.named.columns, has_labels=self.named.has_labels)
        for tracker in self.trackers:
            tracker.check(predictor)
        if predictor.encoder is not None:
            check_speed(predictor.encoder.quantized_to, device or torch.device("cpu"))
        if self.trains:
            module = self.module(predictor)
            module.schedule.check(self.trainer.max_epochs)
            build_trainer(
                self.trainer,
                module,
                [*self.callbacks, FinalValidation()],
                device or torch.device("cpu"),
                logger=False,
            )

    def data_module(self, world: World | None = None) -> DataModule:
        settings = self.settings
        return DataModule(
            self.config["data"],
            self.task,
            cache=settings.cache,
            cache_dir=settings.cache_dir,
            augmentation=self.augmentation,
            seed=settings.seed,
            refit=settings.refit is not None,
            rules=replace(self.rules, device=str(self.trainer.device())),  # The first rank does the scoring.
            world=world,
        )

    @property
    def has_outside_parts(self) -> bool:
        """Whether the checkpoint will need `trust=true`."""
        parts = (self.config[group] for group in (*PARTS, "model", "data"))
        outside = any(part and not part["_target_"].startswith("medcap.") for part in parts)
        own_model = (
            self.settings.select == "bertscore" and self.rules.bertscore_model != ScoreRules.bertscore_model
        )
        trusts_members = bool(self.config["model"].get("trust"))
        own_score = "." in self.settings.select and self.settings.select not in self.named.column_scores
        return outside or trusts_members or own_model or own_score

    def trusts(self, recipe: Mapping[str, Any]) -> bool:
        """Whether a saved recipe names nothing outside medcap, and no other run, that this config does not."""
        if self.config["model"].get("trust"):
            return True
        named = set(_class_paths(self.config))
        outside = {target for target in _class_paths(recipe) if not target.startswith("medcap.")}
        return bool(outside) and outside <= named and not recipe["model"].get("trust")

    @property
    def starts_from_model(self) -> bool:
        return self.config["init"]["model"] is not None

    def predictor(
        self,
        truths: Sequence[Truth] | None,
        columns: Sequence[ColumnTarget] = (),
        *,
        has_labels: bool = True,
        has_stacks: bool = False,
        private_words: Collection[str] = (),
    ) -> Predictor:
        """A new predictor, with the weights that `init` names. `truths` is None before the data is read.

        `has_stacks` says whether any training record has several images, without which there is no pooling to learn.
        """
        recipe, builder = dict(self.config), Builder(trusted=True)
        if self._encoder is None and recipe["encoder"]:
            borrowed = Builder(trusted=True, restoring=self._initial is not None)
            self._encoder = borrowed.component(recipe["encoder"], Encoder, "encoder")
        source = self._refitted or (self._initial if self.starts_from_model else None)
        if source is not None and recipe["codec"]:
            recipe["codec"] = self._inherited_codec(source.recipe)
        if self._takes_columns and self.starts_from_model and source is not None:
            columns = _inherited_columns(source, columns, has_labels, exact=truths is not None)
        if self._takes_columns and columns:
            stored = [column.stored() for column in columns]
            recipe["model"] = {**recipe["model"], "columns": stored, "has_labels": has_labels}
        if recipe["model"].get("pooling") == "learnt" and not has_stacks:
            recipe["model"] = {**recipe["model"], "pooling": "mean"}
        torch.manual_seed(self.settings.seed)
        has_data, truths = truths is not None, truths if has_labels else None
        predictor = builder.predictor(
            recipe, truths, self._encoder, keep_vocabulary=source is not None, private_words=private_words
        )
        if self._initial is not None:
            (take_model if self.starts_from_model else take_encoder)(predictor, self._initial, warn=has_data)
            self._compare_encoders(predictor)
        if self._refitted is not None:
            tuned = self._refitted.state.items()
            state = {key: value for key, value in tuned if key.startswith(predictor.calibrated)}
            predictor.load_state_dict(state, strict=False)
        return predictor

    def _compare_encoders(self, predictor: Predictor) -> None:
        """The normalisation comes with the weights that `init` names, and the number format does not."""
        assert self._initial is not None and predictor.encoder is not None
        ours, theirs = self.config["encoder"], self._initial.recipe.get("encoder") or {}
        for key in ("mean", "std") if is_built_in(type(predictor.encoder)) else ():
            taken = getattr(predictor.encoder, key).flatten()
            if ours.get(key) and not torch.allclose(taken, taken.new_tensor(ours[key])):
                raise MedcapError(f"encoder.{key} differs from that of the run in init. Leave it out.")
        if self.starts_from_model and theirs.get("quantize") and ours.get("quantize") is None:
            log.warning(
                "init.model was trained with encoder.quantize=%s and this run is not, so its features differ a little.",
                theirs["quantize"],
            )

    def module(self, predictor: Predictor) -> BaseModule:
        config = self.config
        kind = find_class({"_target_": config["model"]["module"]}, BaseModule, "model.module", trusted=True)
        loss = build_component(config["loss"], object, "loss", trusted=True)
        schedule = build_component(config["schedule"], Schedule, "schedule", trusted=True)
        if isinstance(predictor.encoder, PictureEncoder) and (schedule.trains_encoder or self.augmentation):
            raise MedcapError(
                "This model's vision tower is frozen and prepares its own pixels. Leave schedule= and augment= out."
            )
        optimisation = Optimisation(config["optim"], config.get("lr_scheduler"))
        module = kind(predictor, loss, optimisation, schedule, self.settings.select, self.rules)
        if isinstance(loss, SelfCriticalLoss) and not self.starts_from_model:
            raise MedcapError(
                "loss=self_critical improves a trained model, since random answers earn no reward to learn from. "
                "Train with the usual loss first, and give that run as init.model=RUN."
            )
        module.calibrates = self.settings.refit is None
        return module

    @cached_property
    def earlier(self) -> list[Provenance]:
        """What each run that this one builds on has seen: its members, the run in `init`, and the one that it refits.

        An encoder that was never trained has learnt nothing from its run.
        """
        model = self.config["model"]
        runs = [*model.get("runs", ()), *filter(None, map(model.get, ("captions_run", "concepts_run")))]
        found = [
            checkpoint.about.provenance
            for checkpoint in (*map(Checkpoint.peek, runs), self._refitted)
            if checkpoint
        ]
        if self._initial is not None:
            about = self._initial.about
            in_encoder = about.provenance.in_encoder or about.phase == "end_to_end"
            if self.starts_from_model:
                found.append(replace(about.provenance, in_encoder=in_encoder))
            elif in_encoder:
                found.append(replace(about.provenance, in_encoder=True, common_words=True))
        return found

    @property
    def fewest_patients(self) -> int:
        """How many patients' private captions must have a word for a vocabulary to take it."""
        counts = [part.get("min_count") for part in (self.config["codec"] or {}, self.config["model"])]
        return min([FEWEST_PATIENTS, *(count for count in counts if isinstance(count, int))])

    def take_module_weights(self, module: BaseModule) -> None:
        """Copy the weights of a loss or a module from `init.model`, wherever their names and shapes match."""
        if self._initial is not None and self.starts_from_model:
            current, saved = module.state_dict(), self._initial.module_state
            fitting = {
                k: v
                for k, v in saved.items()
                if torch.is_tensor(current.get(k)) and current[k].shape == v.shape
            }
            module.load_state_dict(fitting, strict=False)

    @cached_property
    def _initial(self) -> Checkpoint | None:
        given = {key: value for key, value in self.config["init"].items() if value is not None}
        if not given:
            return None
        if len(given) > 1:
            raise MedcapError("Give init.model or init.encoder, not both: init.model takes the encoder too.")
        ((key, run),) = given.items()
        if not self.config["encoder"] or (self.starts_from_model and not self.trains):
            raise MedcapError(f"This model has no weights to take from init.{key}. Leave that out.")
        if self.config["encoder"].get("weights") is not None:
            raise MedcapError(f"encoder.weights and init.{key} both give the encoder's weights. Keep one.")
        return Checkpoint.open(run)

    @cached_property
    def _refitted(self) -> Checkpoint | None:
        return None if self.settings.refit is None else Checkpoint.open(self.settings.refit)

    def _inherited_codec(self, source: Mapping[str, Any]) -> dict[str, Any]:
        """This config's codec with another run's vocabulary, which that run's weights need."""
        mine, theirs = self.config["codec"], source.get("codec") or {}
        if any(mine.get(key) != theirs.get(key) for key in ("_target_", "stems")):
            raise MedcapError(
                f"init.model was trained for task={source['task']} with another codec. "
                "Choose that run's task and codec, or take its encoder alone with init.encoder=RUN."
            )
        return {**theirs, **mine}


def _check_select(select: str, targets: Targets, *, exact: bool) -> None:
    """Refuse a `select` score that cannot choose checkpoints for these targets.

    Unless `exact`, a column may be given by its number, or spelt unlike its header.
    """
    scores = targets.column_scores
    if scores and (kind := column_kind_of(select)):
        may_be = any(map(str.isdecimal, targets.names)) or name_key(select) in map(name_key, scores)
        if select not in scores and (exact or not may_be):
            raise MedcapError(
                f"select={select} names no {kind.kind} column. Use one of {listing(scores, 20)}."
            )
    elif score_called(select).needs_confidences:
        targets.score(select)
    elif not targets.has_labels:
        raise MedcapError(
            f"select={select} scores labels, and this data has no labels. "
            f"Use select={targets.default_score}, or name the labels with data.label_columns=."
        )
    elif reason := targets.main.score(select).not_for_selection:
        raise MedcapError(reason)


def _inherited_columns(
    source: Checkpoint, columns: Sequence[ColumnTarget], has_labels: bool, *, exact: bool
) -> Sequence[ColumnTarget]:
    """What another run has learnt of the further columns, which that run's weights need."""
    model = source.recipe["model"]
    theirs = Targets.of("concepts", restore_columns(model.get("columns", ())), model.get("has_labels", True))
    wanted = [(column.name, column.kind) for column in columns]
    if exact and (list(theirs.kinds.items()), theirs.has_labels) != (wanted, has_labels):
        raise MedcapError(
            f"init.model has {'labels and ' * theirs.has_labels}the {theirs.columns_title} "
            f"[{listing(theirs.names)}]. Give the same columns in the same order, with labels only if it has them, "
            "or take its encoder alone with init.encoder=RUN."
        )
    return theirs.columns


def _class_paths(settings: Any) -> Iterator[str]:
    if isinstance(settings, Mapping) and "_target_" in settings:
        yield str(settings["_target_"])
    for item in (
        settings.values() if isinstance(settings, Mapping) else settings if isinstance(settings, list) else ()
    ):
        yield from _class_paths(item) if isinstance(item, Mapping | list) else ()


def with_base_dtype(
    config: Config, trainer: TrainerSettings, *, trains: bool
) -> tuple[Config, TrainerSettings]:
    """The config and the trainer's settings, with `decoder.dtype=auto` and `trainer.precision=auto` agreeing."""
    encoder = config["encoder"] or {}
    if not ("dtype" in encoder and encoder["_target_"].startswith("medcap.")):
        return config, trainer
    precision = trainer.precision_on(trainer.device()) if trains else "32-true"
    needs_fp32 = encoder["dtype"] == "float32" or encoder.get("quantize")
    # These models are trained in bf16, whose range fp16 lacks.
    if trainer.precision == "auto" and (needs_fp32 or precision == "16-mixed"):
        precision, trainer = "32-true", replace(trainer, precision="32")
    dtype = "float32" if needs_fp32 else _DTYPES[precision]
    undecided = (group for group in ("encoder", "decoder") if (config[group] or {}).get("dtype") == "auto")
    return config | {group: config[group] | {"dtype": dtype} for group in undecided}, trainer
