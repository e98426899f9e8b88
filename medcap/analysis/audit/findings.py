"""What is wrong with the data and what to do about it, for the terminal, the page and audit.json.

No sentence here names a patient, an image or a file.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from medcap.analysis.audit.incidence import LEAST_RECORDS
from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.stacks import unused_by_reason
from medcap.analysis.audit.values import TargetCounts, ValueCounts
from medcap.errors import listing

_LEVELS = ("problem", "note", "ok")


@dataclass(frozen=True)
class Finding:
    level: Literal["problem", "note", "ok"]
    """A problem stops training or spoils a score. A note is a trait of the data, or a check that could not be made."""
    text: str
    advice: str = ""
    """Why it matters, and what to do. It holds no text of the user's, and backticks mark options."""
    section: str | None = None
    """The id of the page's section that has the evidence."""
    mark: str | None = None
    """The mark of the values concerned, where that section lists a target's values."""


def list_findings(audit: Audit) -> list[Finding]:
    """The worst first. Leaks lead, because they can raise a score without anything failing."""
    checks = (_shared_groups, _copies, _faults, _splits, _stacks, _targets, _extraction)
    found = [finding for check in checks for finding in check(audit)]
    return sorted(found, key=lambda finding: _LEVELS.index(finding.level))


def verdict(audit: Audit, findings: Sequence[Finding]) -> str:
    """The audit's answer, in a few words."""
    levels = Counter(finding.level for finding in findings)
    where = "this data" if audit.limit is None else "this sample"
    if levels["problem"]:
        return f"{counted(levels['problem'], 'problem')} found in {where}"
    notes = f", and {counted(levels['note'], 'thing')} worth knowing" if levels["note"] else ""
    return f"No problems found in {where}{notes}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def unit(audit: Audit) -> str:
    """What one labelled example is called."""
    return "image" if all(split.images == split.records for split in audit.splits.values()) else "record"


def by_split(counts: Mapping[str, int]) -> str:
    """Such as "3 in train, 1 in val", or only "in train" if they all are."""
    held = {split: count for split, count in counts.items() if count}
    return ", ".join(f"{f'{count:,} ' * (len(held) > 1)}in {split}" for split, count in held.items())


def _where(counts: Mapping[str, int]) -> str:
    """The end of a sentence that counts something."""
    text = by_split(counts)
    return f"{',' if text.startswith('in') else ':'} {text}." if text else "."


def _have(audit: Audit, counts: Mapping[str, int], what: str) -> str:
    noun = unit(audit)
    return f"{counted(sum(counts.values()), f'{noun} has', f'{noun}s have')} {what}{_where(counts)}"


def _shared_groups(audit: Audit) -> Iterator[Finding]:
    if len(audit.splits) < 2:
        return
    unnamed = [name for name, split in audit.splits.items() if not split.groups]
    if audit.shared_groups:
        groups = counted(len(audit.shared_groups), "patient or article is", "patients or articles are")
        counts = audit.affected.shared_groups
        yield Finding(
            "problem",
            f"{groups} in more than one split, with {counted(sum(counts.values()), unit(audit))}"
            f"{_where(counts)}",
            "A model can score well by recognising them. Keep each in one split: with one table, "
            "`data.split_column=none` draws such a split. If the split is meant so, as one by date is, train "
            "with `data.allow_shared_patients=true`.",
            "patients",
        )
    elif not unnamed:
        yield Finding("ok", "No patient or article is in more than one split.")
    if unnamed:
        yield Finding(
            "note",
            f"No patients or articles are named in {listing(unnamed)}, so shared ones cannot be found there.",
            "If a table has a column of patients, name it with `data.group_column=NAME`.",
        )


def _copies(audit: Audit) -> Iterator[Finding]:
    if counts := audit.affected.copied_across:
        yield Finding(
            "problem",
            _have(audit, counts, "a copy or near copy in another split"),
            "A model can score well by remembering them. Compare the pictures, and keep each set of true copies in "
            "one split. By default, training leaves out exact copies of held-out images, but not near copies.",
            "leaks",
        )
    elif len(audit.splits) > 1:
        yield Finding("ok", "No image was found to have a copy in another split.")
    if counts := audit.affected.conflicting:
        yield Finding(
            "problem",
            _have(audit, counts, "an identical copy with different labels"),
            "One image cannot have two answers. Correct the labels, or remove the rows that are wrong.",
            "conflicts",
        )
    if counts := audit.affected.copied_within:
        yield Finding(
            "note",
            _have(audit, counts, "a copy or near copy in the same split"),
            "They count more than once. Compare the pictures, and keep one of each set of true copies.",
            "repeats",
        )


def _faults(audit: Audit) -> Iterator[Finding]:
    skip = "or go on without them by `data.skip_bad=true`."
    if audit.partial:
        text = f"Some files of {listing(audit.partial)} are not there."
        yield Finding(
            "problem", text, f"Training refuses a part of a split. Download the rest, {skip}", "splits"
        )
    advice = {
        "missing": f"Training and scoring stop at such images. Check the ids and the folder of images, {skip}",
        "unreadable": f"Training and scoring stop at such images. Replace the files, {skip}",
        "blank": "They are learnt and scored like any other, but show nothing. Export them again, or remove them.",
    }
    for kind, remedy in advice.items():
        if splits := Counter(fault.split for fault in audit.faults if fault.kind == kind):
            where = _where({split: count for split, count in splits.items() if split})
            text = f"{counted(splits.total(), 'image is', 'images are')} {kind}{where}"
            yield Finding("problem", text, remedy, "faults")
    if audit.splits and not audit.faults:
        yield Finding("ok", "No image is missing, unreadable or blank.")


def _splits(audit: Audit) -> Iterator[Finding]:
    if audit.limit is not None:
        yield Finding(
            "note",
            "This is a sample, so it can miss leaks and bad images, and more labels look rare.",
            "Leave out `data.limit` to audit everything.",
        )
    if empty := [name for name in ("train", "val") if name not in audit.splits]:
        advice = "Training needs both train and val. Check the data's paths and splits."
        yield Finding("problem", f"Nothing is in {' or '.join(empty)}.", advice, "splits")
    if audit.splits and not audit.targets:
        advice = "There is nothing to learn. Check the label files, or name a table's `data.label_columns`."
        yield Finding("problem", f"No {unit(audit)} has a label, a caption or a value.", advice, "splits")


def _stacks(audit: Audit) -> Iterator[Finding]:
    if foreign := Counter(scan.split for scan in audit.scans if scan.lacks_hounsfield):
        yield Finding(
            "problem",
            _have(audit, foreign, "values that are not Hounsfield units"),
            "Training refuses a named CT window for them. Convert them again, or give "
            "`data.window=[CENTRE,WIDTH]` in their own units, or `data.window=range`.",
            "stacks",
        )
    if reasons := unused_by_reason(*audit.scans):
        text = counted(sum(reasons.values()), "image is", "images are")
        yield Finding(
            "note",
            f"{text} left out of the stacks, most often as {next(iter(reasons))}.",
            "A model never sees them. Check that none is needed.",
            "stacks",
        )
    elif audit.scans:
        yield Finding("ok", "Every image is in a stack.")


def _targets(audit: Audit) -> Iterator[Finding]:
    if audit.read_by_rules:
        text = "The labels were read from reports by rules, and nobody has checked them."
        yield Finding("note", text, "Compare some with their reports before you trust a score.", "target-0")
    for place, target in enumerate(audit.targets):
        yield from _learnable(audit, target, f"target-{place}")
        yield from _values(audit, target, f"target-{place}")
    total = sum(split.records for split in audit.splits.values())
    unknown = ((target.name, total - sum(target.known.values())) for target in audit.targets)
    if gaps := [f'{count:,} without "{name}"' for name, count in unknown if count]:
        yield Finding(
            "note",
            f"Some {unit(audit)}s lack a target: {listing(gaps, 6)}.",
            "A target is learnt and scored only where it is known. Fill in any that are blank by mistake.",
            "splits",
        )


def _learnable(audit: Audit, target: TargetCounts, section: str) -> Iterator[Finding]:
    noun = unit(audit)
    name = f'"{target.name}" is' if target.is_column else f"The {target.name} are"
    if target.refusal:
        yield Finding("problem", target.refusal, "Training refuses it as it is.", section)
    if lacking := [split for split in ("train", "val") if target.known.get(split) == 0]:
        advice = (
            "It must be known in train to be learnt, and in val to be scored. Fill it in, or split again."
        )
        yield Finding(
            "problem", f"{name} not known for any {noun} in {' or '.join(lacking)}.", advice, section
        )
    elif target.distinct_in_train == 1 and target.known["train"] > 1:
        advice = "A model has nothing to tell apart. Check that the right column was read."
        yield Finding("problem", f"{name} the same for every {noun} in train.", advice, section)


def _values(audit: Audit, target: TargetCounts, section: str) -> Iterator[Finding]:
    noun = unit(audit)
    if far := target.marked("far"):
        yield Finding(
            "problem",
            f'"{target.name}" is far from its other values in {counted(_total(far), noun)}: '
            f"{listing((value.value for value in far), 5)}.",
            "If these are codes for unknown, or slips, empty or correct their cells: they can dominate the score.",
            section,
            "far",
        )
    if target.form != "class" or not target.known.get("train"):
        return
    nouns = f'{target.noun}s of "{target.name}"' if target.is_column else f"{target.noun}s"
    rare, unseen = target.marked("rare"), target.marked("unseen")
    scarce = len(rare) + len(unseen)
    if not scarce:
        yield Finding("ok", f"All {nouns} are on at least {LEAST_RECORDS} training {noun}s.")
        return
    text = (
        f"{scarce:,} of the {len(target.values):,} {nouns} {'is' if scarce == 1 else 'are'} on fewer than "
        f"{LEAST_RECORDS} training {noun}s"
    )
    yield Finding(
        "note",
        f"{text}, including {len(unseen):,} on none." if unseen else f"{text}.",
        "A model can hardly learn them, and they still count in its scores. Look for misspellings, merge them, or "
        "add examples.",
        section,
        "scarce",
    )


def _total(values: Sequence[ValueCounts]) -> int:
    return sum(sum(value.records.values()) for value in values)


def _extraction(audit: Audit) -> Iterator[Finding]:
    if audit.concept_groups:
        first = audit.concept_groups[0]
        text = counted(
            len(audit.concept_groups),
            "group of concepts nearly always occurs",
            "groups of concepts nearly always occur",
        )
        members = listing((audit.names.get(concept, concept) for concept in first.concepts), 6)
        cause = f', set off by the word "{first.word}"' if first.word else ""
        yield Finding(
            "note",
            f"{text} together. The commonest is {members}, on {counted(first.with_all, unit(audit))}{cause}.",
            "F1 counts such a group's one decision several times. In your own data, keep one concept of each.",
            "groups",
        )
    if suspects := [concept for concept, cue in audit.cues.items() if cue.suspect]:
        text = counted(len(suspects), "concept follows", "concepts follow")
        example = f'"{audit.cues[suspects[0]].words[0]}" gives {audit.names.get(suspects[0], suspects[0])}'
        yield Finding(
            "note",
            f"{text} a caption word that is not in the concept's name: {example}.",
            "Each is a synonym or an error of extraction. Read its example, and remove the errors.",
            "target-0",
            "suspect",
        )
