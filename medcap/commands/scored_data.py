"""Reads the data that a trained run is scored on: its own, or another site's."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from medcap.cli.overrides import key_of
from medcap.commands.mismatches import in_models_terms
from medcap.config.compose import Config, amended
from medcap.config.stored_data import as_it_was_read, is_table
from medcap.contracts import VIEW_KEYS, Corpus, Record, Task
from medcap.data.corpus import read_corpus
from medcap.data.inspection import inspect
from medcap.data.sources.table.source import files_by_split
from medcap.errors import MedcapError, listing
from medcap.inference.checkpoint import CheckpointMeta
from medcap.targets import COLUMN_KINDS

OWN_SHARE = 0.9
"""A table is the run's own if the model was trained on this share of its training split."""
_TARGET_KEYS = tuple(kind.option() for kind in COLUMN_KINDS.values())
_REPORT_KEYS = ("report_columns", "report_findings", "claim_vocabulary", "other_languages")
_LATER_TABLE_KEYS = ("encoding", "delimiter", "blank", *_TARGET_KEYS, *_REPORT_KEYS)
_SPLITTING_KEYS = ("fold", "folds", "fold_as", "stratify", "split_seed", "val_share", "test_share")
_COLUMN_KEYS = ("id_column", "group_column", "label_columns", "caption_columns", *_TARGET_KEYS)
_LAYOUT_KEYS = ("sheet", "encoding", "delimiter", "join", *_COLUMN_KEYS, *_REPORT_KEYS)


def data_settings(about: CheckpointMeta, arguments: Sequence[str]) -> tuple[Config, bool]:
    """A run's data settings as the arguments amend them, and whether the user chose the source."""
    keys = set(map(key_of, arguments))
    if about.is_export and "data" not in keys:
        raise MedcapError(
            "An export does not say where its data is, or how to read it. Name the data in full, as in "
            "data=table data.labels=FILE data.images=DIR."
        )
    saved = {**about.data, **({"download": False} if "download" in about.data else {})}
    if "data" not in keys and not keys & {"data.labels", "data.root"}:
        saved = as_it_was_read(saved)
    if is_table(saved):
        saved |= {key: None for key in _LATER_TABLE_KEYS if key not in saved and f"data.{key}" in keys}
    settings: Config = {"keep_related": True, "allow_shared_patients": False} | amended(
        "data", saved, arguments
    )
    if "data.allow_shared_patients" not in keys and _file_names(settings) != _file_names(about.data):
        settings["allow_shared_patients"] = False  # It was given for the run's own split.
    if saved.get("fold") is not None:  # However the data is named, its folds are drawn as in training.
        drawn = {"fold_as": saved["fold_as"], "stratify": saved.get("stratify", False)}
        settings |= {key: value for key, value in drawn.items() if f"data.{key}" not in keys}
    # Whatever the source, its scans are shown to the model as those of training were.
    settings |= {key: saved.get(key) for key in VIEW_KEYS if key in settings and f"data.{key}" not in keys}
    if settings.get("report_columns") and "data.claim_vocabulary" not in keys:
        settings["claim_vocabulary"] = saved.get("claim_vocabulary")  # It says what the run's labels mean.
    for column in about.targets().columns if is_table(settings) and "data" in keys else ():
        if f"data.{column.option()}" not in keys:
            settings[column.option()] = [*(settings.get(column.option()) or ()), column.name]
    return settings, "data" in keys


def _file_names(settings: Config) -> list[str]:
    return [path.name for path in files_by_split(settings["labels"]).values()] if is_table(settings) else []


def is_other_table(about: CheckpointMeta, settings: Config) -> bool:
    """Whether the settings name a table, and not the one that the run was trained on, where it then was."""
    return is_table(settings) and settings["labels"] != about.data.get("labels")


def data_name(corpus: Corpus, about: CheckpointMeta, settings: Config) -> str:
    """The data's name in the results.

    Another table goes by its file's name, so that its results are not taken for the run's own.
    """
    if not is_other_table(about, settings):
        return corpus.name
    return listing(path.name for path in files_by_split(settings["labels"]).values())


class ScoredData(NamedTuple):
    corpus: Corpus
    """In the model's spelling."""
    settings: Config
    whole: bool
    """Whether the split that was asked for holds every record, and is the only one."""


def read_scored(
    about: CheckpointMeta,
    task: Task,
    split: str,
    arguments: Sequence[str],
    by: Sequence[str],
    home: Path,
    *,
    trust: bool,
) -> ScoredData:
    """Read the data to score a run on: its own, or the data that the arguments name.

    Another table is not divided into splits unless the arguments say how. If it gives no split, it is scored whole.
    """
    settings, chosen = data_settings(about, arguments)
    given = {key_of(argument).removeprefix("data.") for argument in arguments}
    splitting = [f"data.{key}" for key in _SPLITTING_KEYS if key in given]

    def read(unset: Collection[str] = ()) -> Corpus:
        changes: Config = dict.fromkeys(set(unset).intersection(settings) - given)
        if is_table(settings):
            changes |= {
                "attributes": by,
                "findings": about.labels if arguments else (),
                "draw_split": not unset,
            }
        try:
            return read_corpus(settings | changes, home, trusted=trust or chosen)
        except MedcapError as error:
            kept = [
                f"data.{key}" for key in _LAYOUT_KEYS if key not in given and settings.get(key) is not None
            ]
            about_subgroups = any(f"'{name}'" in str(error).partition("Choices")[0] for name in by)
            if kept and is_other_table(about, settings) and not about_subgroups:
                hint = f"This table is read with the run's own {listing(kept)}. Give another value, or null."
                raise MedcapError(f"{error}\n{hint}") from error
            raise

    if whole := split == "all":
        if splitting:
            raise MedcapError(f"split=all scores every record, so leave {listing(splitting)} out.")
        corpus = read({"fold", "limit", "split_column"})
    elif is_other_table(about, settings) and not splitting:
        corpus = read({"fold", "limit"})
        records = [record for rows in corpus.splits.values() for record in rows]
        share = functools.partial(_share_trained_on, about, task, home=home)
        # The run's own table, moved elsewhere, keeps the split that was drawn for training.
        if share(records) and share((as_trained := read()).splits.get("train", [])) >= OWN_SHARE:
            corpus = as_trained
        else:
            whole = corpus.splits.keys() == {"train"}
    else:
        corpus = read()
    if whole:
        partial = {split: ". ".join(corpus.partial.values())} if corpus.partial else {}
        corpus = replace(
            corpus, splits={split: [r for rows in corpus.splits.values() for r in rows]}, partial=partial
        )
    records = corpus.splits.get(split, [])
    if records and (empty := [name for name in by if not any(name in r.attributes for r in records)]):
        remedy = "Fill its column in" if is_table(settings) else "Give a table that has it, with data=table"
        raise MedcapError(f"No record that is scored has a value for by={empty[0]}. {remedy}.")
    return ScoredData(in_models_terms(corpus, about) if arguments else corpus, settings, whole)


def _share_trained_on(about: CheckpointMeta, task: Task, records: Sequence[Record], home: Path) -> float:
    """The share of records that the model was trained on, among labelled ones with an image that is not blank."""
    labelled = [record for record in records if record.labelled(task)]
    contents = inspect((image for record in labelled for image in record.images), home, warn=False).contents
    shown = [record for record in labelled if any(image in contents for image in record.images)]
    return len(about.provenance.trained.overlap(shown, contents).images) / max(len(shown), 1)
