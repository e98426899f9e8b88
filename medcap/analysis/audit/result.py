"""The whole audit of a corpus. Its fields are the keys of audit.json."""

from dataclasses import dataclass, replace
from pathlib import Path

from medcap.analysis.audit.baselines import Baseline, blind_baselines
from medcap.analysis.audit.bundles import Bundle, find_bundles
from medcap.analysis.audit.counts import SplitCounts, TailStep, Unseen, count_split, long_tail, unseen_labels
from medcap.analysis.audit.cues import STRONG, Cue, find_cues
from medcap.analysis.audit.incidence import by_frequency
from medcap.analysis.audit.leaks import Affected, SharedGroup, count_affected, find_conflicts, shared_groups
from medcap.analysis.audit.pictures import Duplicates, Fault, check_pictures
from medcap.analysis.audit.stacks import Scan, find_scans
from medcap.analysis.audit.values import TargetCounts, count_target, rows_of, targets_of
from medcap.contracts import Corpus

FORMAT_VERSION = 1


@dataclass
class ConceptGroup(Bundle):
    word: str | None
    """The caption word that strongly predicts every one of the concepts, if there is one."""


@dataclass
class Audit:
    format_version: int
    name: str
    synthetic: bool
    patient_data: bool
    read_by_rules: bool
    limit: int | None
    """The most records of each split that were audited, if these are a sample."""
    partial: dict[str, str | None]
    """What each split lacks, if the data is not all there."""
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
    affected: Affected
    baselines: list[Baseline]
    targets: list[TargetCounts]
    scans: list[Scan]


def audit_corpus(corpus: Corpus, cache_dir: Path, *, patient_data: bool, limit: int | None = None) -> Audit:
    """Audit the corpus. `limit` is the `data.limit` with which it was read."""
    rows, targets = rows_of(corpus), targets_of(corpus)
    splits = {name: count_split(corpus.splits[name]) for name in dict.fromkeys(row.split for row in rows)}
    studied = next((name for name, split in splits.items() if split.labels or split.captions), None)
    records = corpus.splits[studied] if studied else []
    labels = [record.concepts or () for record in records]
    concepts = by_frequency(labels)
    unseen = {
        name: unseen_labels(corpus.splits[name], concepts)
        for name, split in splits.items()
        if studied == "train" and name != studied and split.labels
    }
    mentioned = {concept for _, record in rows for concept in record.concepts or ()}
    cues = find_cues(records, corpus.concept_names) if patient_data else {}
    faults, duplicates = check_pictures(corpus, cache_dir)
    find_conflicts(duplicates, rows, targets)
    shared = shared_groups(rows)
    audit = Audit(
        format_version=FORMAT_VERSION,
        name=corpus.name if limit is None else f"{corpus.name} (a sample of up to {limit:,} per split)",
        synthetic=corpus.synthetic,
        patient_data=patient_data,
        read_by_rules=corpus.read_by_rules,
        limit=limit,
        partial=dict(corpus.partial),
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
        shared_groups=shared,
        affected=count_affected(shared, duplicates),
        baselines=blind_baselines(corpus, patient_data=patient_data),
        targets=[count_target(target, rows, patient_data=patient_data) for target in targets],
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
        partial=dict.fromkeys(audit.partial),
        faults=[replace(fault, id=None, image=None, reason=None) for fault in audit.faults],
        duplicates=[
            replace(found, copies=[replace(copy, id=None, image=None) for copy in found.copies])
            for found in audit.duplicates
        ],
        shared_groups=[replace(shared, group=None, ids={}) for shared in audit.shared_groups],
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
