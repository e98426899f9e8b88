"""The audit in a few sentences, for the terminal and the top of the page."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from medcap.analysis.audit.result import Audit
from medcap.analysis.audit.stacks import unused_by_reason
from medcap.analysis.pages.rendering import percent
from medcap.errors import listing


class Finding(NamedTuple):
    level: str
    """Either "check" for what can spoil a score, "note" for a trait of the labels, or "ok"."""
    section: str
    text: str


def findings(audit: Audit) -> list[Finding]:
    found = [*_images(audit), *_stacks(audit), *_extraction(audit), *_labels(audit)]
    return sorted(found, key=lambda finding: ("check", "note", "ok").index(finding.level))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def unit(audit: Audit) -> str:
    """What one labelled example is called."""
    return "image" if all(split.images == split.records for split in audit.splits.values()) else "record"


def _images(audit: Audit) -> Iterator[Finding]:
    if kinds := Counter(fault.kind for fault in audit.faults):
        text = ", ".join(counted(count, f"{kind} image") for kind, count in kinds.items())
        yield Finding("check", "images", f"{text}.")
    else:
        yield Finding("ok", "images", "No image is missing, unreadable or blank.")

    leaks = sum(len(found.splits) > 1 for found in audit.duplicates)
    if leaks:
        text = f"{counted(leaks, 'image has', 'images have')} a copy or near copy in another split"
        yield Finding("check", "images", f"{text}, which inflates scores.")
    elif len(audit.splits) > 1:
        yield Finding("ok", "images", "No image was found to have a copy in another split.")
    if repeats := len(audit.duplicates) - leaks:
        text = f"{counted(repeats, 'image has', 'images have')} a copy or near copy in the same split."
        yield Finding("note", "images", text)

    if audit.shared_groups:
        text = counted(len(audit.shared_groups), "patient or article is", "patients or articles are")
        yield Finding("check", "images", f"{text} in more than one split.")
    elif len(audit.splits) > 1 and all(split.groups for split in audit.splits.values()):
        yield Finding("ok", "images", "No patient or article is in more than one split.")
    if len(audit.splits) > 1 and (
        unknown := [name for name, split in audit.splits.items() if not split.groups]
    ):
        text = (
            f"No patients or articles are named in {listing(unknown)}, so shared ones cannot be found there."
        )
        yield Finding("note", "images", text)


def _stacks(audit: Audit) -> Iterator[Finding]:
    if foreign := sum(scan.lacks_hounsfield for scan in audit.scans):
        text = f"{counted(foreign, 'record has', 'records have')} values that are not Hounsfield units"
        yield Finding("check", "stacks", f"{text}, so training refuses this data.window.")
    if reasons := unused_by_reason(*audit.scans):
        text = counted(sum(reasons.values()), "image is", "images are")
        yield Finding(
            "note", "stacks", f"{text} left out of the stacks, most often as {next(iter(reasons))}."
        )
    elif audit.scans:
        yield Finding("ok", "stacks", "Every image is in a stack.")


def _extraction(audit: Audit) -> Iterator[Finding]:
    if audit.concept_groups:
        first = audit.concept_groups[0]
        text = counted(len(audit.concept_groups), "group has", "groups have")
        members = listing((audit.names.get(concept, concept) for concept in first.concepts), 6)
        cause = f', set off by the word "{first.word}"' if first.word else ""
        yield Finding(
            "note",
            "groups",
            f"{text} concepts that nearly always occur together. The commonest is "
            f"{members}, on {counted(first.with_all, unit(audit))}{cause}.",
        )
    if suspects := [concept for concept, cue in audit.cues.items() if cue.suspect]:
        text = counted(len(suspects), "concept follows", "concepts follow")
        example = f'"{audit.cues[suspects[0]].words[0]}" gives {audit.names.get(suspects[0], suspects[0])}'
        yield Finding("note", "cues", f"{text} a word outside the name: a synonym, or an error. {example}.")


def _labels(audit: Audit) -> Iterator[Finding]:
    if not audit.concepts or audit.studied_split is None:
        return
    noun, name = unit(audit), audit.studied_split
    split = audit.splits[name]
    if audit.read_by_rules:
        yield Finding(
            "note", "concepts", "The labels were read from reports by rules, and nobody has checked them."
        )
    if once := sum(count == 1 for count in audit.concepts.values()):
        text = f"{once:,} of the {counted(len(audit.concepts), 'concept')} in {name}"
        yield Finding("note", "concepts", f"{text} {'is' if once == 1 else 'are'} on one {noun} only.")
    if "val" in audit.unseen:
        if unseen := audit.unseen["val"].labels:
            text = f"{percent(unseen / audit.splits['val'].labels)} of val's labels never occur in train."
            yield Finding("note", "concepts", text)
        else:
            yield Finding("ok", "concepts", "Every concept in val also occurs in train.")
    if split.cap.records_over:
        yield Finding(
            "note",
            "concepts",
            f"A cap of {split.cap.limit} concepts would drop {counted(split.cap.records_over, noun)} "
            f"from {name} ({percent(split.cap.records_over / split.labelled)}), "
            f"with {percent(split.cap.labels_of_records_over / split.labels)} of its labels.",
        )
    if split.concepts_per_record and (empty := split.concepts_per_record.counts.get(0)):
        yield Finding(
            "note", "concepts", f"{counted(empty, f'{noun} has', f'{noun}s have')} no concept in {name}."
        )
