"""The whole audit of a corpus. Its fields are the keys of audit.json."""

from dataclasses import dataclass, replace
from pathlib import Path

from medcap.analysis.audit.baselines import Baseline, blind_baselines
from medcap.analysis.audit.bundles import Bundle, find_bundles
from medcap.analysis.audit.counts import (
    ColumnCounts,
    SplitCounts,
    TailStep,
    Unseen,
    count_column,
    count_split,
    long_tail,
    shared_groups,
    unseen_labels,
)
from medcap.analysis.audit.cues import STRONG, Cue, find_cues
from medcap.analysis.audit.incidence import by_frequency
from medcap.analysis.audit.pictures import Duplicates, Fault, check_pictures
from medcap.analysis.audit.stacks import Scan, find_scans
from medcap.contracts import SPLITS, Corpus
from medcap.targets import columns_called

FORMAT_VERSION = 1


@dataclass
class ConceptGroup(Bundle):
    word: str | None
    """The caption word that strongly predicts every one of the concepts, if there is one."""


@dataclass
class SharedGroup:
    group: str | None
    records: dict[str, int]


@dataclass
class Audit:
    format_version: int
    name: str
    synthetic: bool
    patient_data: bool
    read_by_rules: bool
    splits: dict[str, SplitCounts]
    studied_split: str | None
    """The split whose labels are studied: the first that has any, so normally train."""
    concepts: dict[str, int]
    names: dict[str, str]
    tail: list[TailStep]
    unseen: dict[str, Unseen]
    concept_groups: list[ConceptGroup]
    cues: dict[str, Cue]
    faults: list[Fault]
    duplicates: list[Duplicates]
    shared_groups: list[SharedGroup]
    baselines: list[Baseline]
    columns: list[ColumnCounts]
    scans: list[Scan]


def audit_corpus(corpus: Corpus, cache_dir: Path, *, patient_data: bool) -> Audit:
    corpus = replace(corpus, splits={name: corpus.splits[name] for name in SPLITS if corpus.splits.get(name)})
    splits = {name: count_split(records) for name, records in corpus.splits.items()}
    studied = next((name for name, split in splits.items() if split.labels or split.captions), None)
    records = corpus.splits[studied] if studied else []
    labels = [record.concepts or () for record in records]
    concepts = by_frequency(labels)
    unseen = {
        name: unseen_labels(corpus.splits[name], concepts)
        for name, split in splits.items()
        if studied == "train" and name != studied and split.labels
    }
    mentioned = set(concepts).union(*(split.concepts for split in unseen.values()))
    cues = find_cues(records, corpus.concept_names) if patient_data else {}
    faults, duplicates = check_pictures(corpus, cache_dir)
    audit = Audit(
        format_version=FORMAT_VERSION,
        name=corpus.name,
        synthetic=corpus.synthetic,
        patient_data=patient_data,
        read_by_rules=corpus.read_by_rules,
        splits=splits,
        studied_split=studied,
        concepts=concepts,
        names={cui: name for cui, name in sorted(corpus.concept_names.items()) if cui in mentioned},
        tail=long_tail(concepts.values()),
        unseen=unseen,
        concept_groups=[
            ConceptGroup(found.concepts, found.with_all, found.with_any, _trigger(found.concepts, cues))
            for found in find_bundles(labels)
        ],
        cues=cues,
        faults=faults,
        duplicates=duplicates,
        shared_groups=[SharedGroup(*shared) for shared in shared_groups(corpus.splits).items()],
        baselines=blind_baselines(corpus, patient_data=patient_data),
        columns=[count_column(column, corpus.splits) for column in columns_called(corpus.columns)],
        scans=find_scans(corpus, {fault.image for fault in faults if fault.kind == "unreadable"}),
    )
    return audit if patient_data else _without_patient_data(audit)


def _trigger(concepts: list[str], cues: dict[str, Cue]) -> str | None:
    strong = [cues[concept].words for concept in concepts if concept in cues and cues[concept].f1 >= STRONG]
    if len(strong) < len(concepts):
        return None
    return next((word for word in strong[0] if all(word in words for words in strong)), None)


def _without_patient_data(audit: Audit) -> Audit:
    """Drop captions, ids and paths, which can identify a patient, and reasons, which can quote a path."""
    return replace(
        audit,
        faults=[replace(fault, id=None, image=None, reason=None) for fault in audit.faults],
        duplicates=[
            replace(found, copies=[replace(copy, id=None, image=None) for copy in found.copies])
            for found in audit.duplicates
        ],
        shared_groups=[replace(shared, group=None) for shared in audit.shared_groups],
        scans=[
            replace(
                scan,
                id=None,
                stacks=[replace(stack, description=None, samples=[]) for stack in scan.stacks],
                unused=[replace(row, file=None) for row in scan.unused],
            )
            for scan in audit.scans
        ],
    )
