"""Audits a data set, and writes the page and its figures."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path

from medcap.cli.options import option, overrides
from medcap.formats.atomic import write_json, write_text
from medcap.outputs import Outputs

log = logging.getLogger("medcap.audit")


@dataclass(frozen=True)
class Options:
    data: tuple[str, ...] = overrides("the data set and its settings, as for train", "data")
    out: Path = option("the folder to write to; an earlier audit in it is replaced", Path("outputs/audit"))
    patient_data: bool = option("whether the results may hold images, captions, ids and paths", True)
    cache_dir: Path | None = option("where checked images are remembered, as for train", None)


def audit(options: Options, *, show: bool = True) -> Path:
    """Write `audit.html` and `audit.json`, and return the page's path."""
    from medcap.analysis.audit import audit_corpus, audit_page, list_findings, print_audit
    from medcap.config.compose import compose_data
    from medcap.data.cache_home import cache_home
    from medcap.data.corpus import read_corpus

    page, figures = options.out / "audit.html", options.out / "audit.json"
    with Outputs((), cache_dir := cache_home(options.cache_dir)) as outputs:  # No input is an earlier audit.
        outputs.folder(options.out)
        outputs.file(page)
        outputs.file(figures)
        data = compose_data(options.data)
        corpus = read_corpus(data, cache_dir)
        outputs.private = not corpus.public
        folder = outputs.staged(options.out)  # Before the slow part, in case nothing can be written there.
        result = audit_corpus(corpus, cache_dir, patient_data=options.patient_data, limit=data.get("limit"))
        write_text(folder / page.name, audit_page(result, corpus))
        found = [asdict(finding) for finding in list_findings(result)]
        write_json(folder / figures.name, {"findings": found, **asdict(result)})
    if show:
        print_audit(result)
        print(f"\nThe page, with the evidence:\n  {page}\nEvery row:\n  {figures}")
    if options.patient_data:
        log.info("Both may hold patients' images, text or ids. patient_data=false omits them.")
    return page
