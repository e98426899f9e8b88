"""`medcap.label`, and training from reports, on made-up reports whose findings are known."""

import csv
import json
import runpy
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from medcap.commands.labelling import Options, label
from medcap.errors import MedcapError
from medcap.formats.tables import read_blocks, read_table, table
from tests.data.table_sets import load_table, records_of, write_images
from tests.manual import ROOT
from tests.quick import metrics, rows

SECRET = "Zebedee"
REPORTS = [
    ("007", "Pneumonia?", "Small left effusion. No edema.", "Effusion."),
    ("=1+1", "", "=HYPERLINK(1) possible edema", ""),
    ("0100", "Edema", "", "NA"),
    ("12", "", "The lungs are clear.", "Normal."),
]


def save(path, lines, header=("uid", "indication", "findings", "impression")):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *lines])
    return path


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_labels_and_their_sentences(cli):
    options = "id_column=uid", "columns=[findings,impression]", "findings=[Edema,pleural effusion,pneumonia]"
    shown = cli("label", f"input={save('reports.csv', REPORTS)}", *options, "out=labels.csv")
    assert Path("labels.csv").read_text(encoding="utf-8").splitlines() == [
        "uid,Edema,pleural effusion,pneumonia",
        *("007,0,1,", "'=1+1,-1,,", "0100,,,", "12,,,"),
    ]
    assert Path("labels.sentences.csv").read_text(encoding="utf-8").splitlines() == [
        "uid,Finding,Label,Sentence",
        "007,Edema,0,No edema.",
        "007,pleural effusion,1,Small left effusion.",
        "'=1+1,Edema,-1,'=HYPERLINK(1) possible edema",
    ]
    assert "1 report(s) are empty, so they are unlabelled, not normal. See reports.csv, line 4" in shown.err
    assert sys.platform == "win32" or stat.S_IMODE(Path("labels.sentences.csv").stat().st_mode) == 0o600


def test_a_function_does_what_the_command_does():
    result = label(Options(Path(save("reports.csv", REPORTS)), Path("labels.csv"), findings=("chexpert",)))
    assert (result.reports, result.unlabelled, result.counts["Edema"]) == (4, 1, {0: 1, -1: 1})
    written = rows(result.labels)
    assert len(written[0]) == 15 and [row["No Finding"] for row in written] == ["", "", "", "1"]
    with pytest.raises(MedcapError, match="one of the inputs"):
        label(Options(Path("reports.csv"), Path("reports.csv")))


def test_with_no_findings_it_takes_those_that_enough_reports_mention(cli):
    texts = ["No pneumothorax."] * 296 + ["A hernia."] * 3 + ["A cyst."]
    cli("label", f"input={save('r.csv', enumerate(texts), ('id', 'report'))}", "out=labels.csv")
    assert list(rows("labels.csv")[0]) == ["id", "hernia", "pneumothorax"]


def test_a_file_adds_findings_and_synonyms(cli):
    words = "version: 1\nextends: default\nfinding:\n  cardiomegaly: cor bovinum\n  TB: {terms: koch disease}"
    Path("words.yaml").write_text(words, encoding="utf-8")
    save("r.csv", [(1, "Cor bovinum. No Koch disease.")], ("id", "report"))
    cli("label", "input=r.csv", "findings=[cardiomegaly,TB]", "claim_vocabulary=words.yaml", "out=l.csv")
    assert rows("l.csv") == [{"id": "1", "cardiomegaly": "1", "TB": "0"}]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("findings=[pnuemonia]", "Did you mean 'pneumonia'"),
        ("findings=[uid]", "both called 'uid'"),
        ("columns=[indication,findings]", "'indication' names a section"),
        ("columns=[uid]", "cannot tell its reports from its ids"),
        ("other_languages=read", "claim_vocabulary=FILE"),
        ("sheet=2", "not a workbook"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(cli, option, message):
    assert message in cli("label", f"input={save('r.csv', REPORTS)}", option, "out=l.csv", code=2).err
    assert [path.name for path in Path().iterdir()] == ["r.csv"]


def test_one_report_in_another_language_is_refused_or_left_blank(cli):
    save("r.csv", [*REPORTS, ("13", "", "Kein Pneumothorax.", "")])
    refused = cli("label", "input=r.csv", "out=l.csv", code=2).err
    assert "r.csv, line 6" in refused and "other_languages=skip" in refused and "Kein" not in refused
    cli("label", "input=r.csv", "other_languages=skip", "findings=chexpert", "out=l.csv")
    assert set(rows("l.csv")[-1].values()) == {"13", ""}
    Path("de.yaml").write_text("version: 1\nextends: default\ncues: {negation: kein}", encoding="utf-8")
    cli("label", "input=r.csv", "other_languages=read", "claim_vocabulary=de.yaml", "out=l.csv")
    assert rows("l.csv")[-1]["pneumothorax"] == "0"


def test_a_long_table_comes_in_blocks_with_the_same_rows(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 300)
    lines = [(f"{n:04d}", f'A {n}" scar,\r\n\r\nnö "mass".\n' * (n % 4), "=x") for n in range(200)]
    path = Path(save("r.csv", lines, ("uid", "findings", "impression")))
    blocks = list(read_blocks(path))
    found = [row for block in blocks for row in block.rows]
    assert len(blocks) > 20 and {block.header for block in blocks} == {("uid", "findings", "impression")}
    assert [row.cells for row in found] == lines and found == read_table(path).rows
    path.write_bytes(path.read_bytes() + b"0200,\x81,x\n")
    with pytest.raises(MedcapError, match=f"line {path.read_bytes().count(10)}:"):
        list(read_blocks(path))


def test_the_indexers_findings(cli, shared, capfd):
    """The held-out third is left out, so that it does not steer the rules."""
    truth = shared / "data/iu_reports/truth.csv"
    names = ",".join(list(rows(truth)[0])[1:])
    cli("label", f"input={truth.with_name('reports.csv')}", f"findings=[{names}]", "out=l.csv")
    script = runpy.run_path(str(ROOT / "scripts/check_reports.py"))
    script["check"](script["Options"](Path("l.csv"), truth))
    assert float(capfd.readouterr().out.split()[-1]) >= 0.92


TEXTS = {
    "a": "Left effusion. No pneumothorax.",
    "b": "Possible effusion. Pneumothorax.",
    "c": "Normal chest.",
    "d": "",
    "e": "See the CT report.",
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["E|", "P|E", "|", None, None]),
        ({"uncertain": "present"}, ["E|", "EP|", "|", None, None]),
        ({"uncertain": "absent", "blank": "unknown"}, ["E|", "P|", None, None, None]),
        ({"report_findings": ["pneumothorax"]}, ["|", "P|", "|", None, None]),
    ],
)
def test_what_uncertain_unmentioned_and_empty_become(options, expected):
    images = write_images(Path("images"), [f"{name}.png" for name in TEXTS])
    save("r.csv", TEXTS.items(), ("image", "impression"))
    found = records_of(load_table("r.csv", images, report_columns=["impression"], **options))
    letters = {"pleural effusion": "E", "pneumothorax": "P"}

    def shown(record):
        return "|".join("".join(map(letters.get, names)) for names in (record.concepts, record.unknown))

    assert [None if found[name].concepts is None else shown(found[name]) for name in TEXTS] == expected
    assert not any(record.captions for record in found.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"report_columns": "impression", "label_columns": "impression"}, "data.label_columns"),
        ({"report_columns": "impression", "id_column": 2}, "cannot tell its ids from its reports"),
        ({"report_findings": "chexpert"}, "Add data.report_columns"),
        ({"report_columns": "impression", "report_findings": ["efusion"]}, "Did you mean 'effusion'"),
    ],
)
def test_options_that_cannot_take_effect_are_refused(options, message):
    images = write_images(Path("images"), [f"{name}.png" for name in TEXTS])
    with pytest.raises(MedcapError, match=message):
        load_table(save("r.csv", TEXTS.items(), ("image", "impression")), images, **options)


def write_site(name, texts, seed):
    """Bright images have the first report, and dark ones the second."""
    Path(name).mkdir()
    chance, lines = np.random.default_rng(seed), []
    for n in range(40):
        pixels = chance.integers(0, 60, (32, 32), dtype=np.uint8) + np.uint8(180 * (n % 2 == 0))
        Image.fromarray(pixels).save(f"{name}/{name}{n}.png")
        lines.append((f"{name}{n}", "Fracture?", texts[n % 2], f"Told Dr {SECRET}."))
    save(f"{name}.csv", lines)
    return f"data.labels={name}.csv", f"data.images={name}"


def test_training_straight_from_reports(cli):
    home = write_site("home", ("Large left effusion.", "No effusion. The heart is enlarged."), 0)
    reports = "data.report_columns=[findings,impression]"
    options = "model=kernel", "encoder=tiny", "logger=csv"
    said = [cli("train", *options, "data=table", *home, reports, "out=run")]
    assert {row["CUIs"] for row in rows("run/truth/val.csv")} <= {"pleural effusion", "cardiomegaly"}
    assert metrics("run")["f1"] == 1 and metrics("run")["truth_read_by_rules"] is True

    # The other site's scoliosis is not the run's finding, so it does not count as missed.
    other = write_site("other", ("Pleural fluid. Scoliosis.", "Cardiomegaly."), 1)
    said.append(cli("evaluate", "run=run", *other, "out=scored"))
    assert metrics("scored", "test")["f1"] == 1 and metrics("scored", "test")["images"] == 40
    assert all("read from reports by rules" in shown.out for shown in said)

    save("checked.csv", [(f"other{n}", "cardiomegaly") for n in range(40)], ("id", "labels"))
    checked = "data.labels=checked.csv", "data.images=other", "data.report_columns=null"
    said.append(cli("evaluate", "run=run", *checked, "out=checked"))
    assert "The model learnt from labels that were read" in said[-1].out and "true labels" not in said[-1].out

    said.append(cli("audit", "data=table", *home, reports, "out=AUDIT"))
    assert "read from reports by rules" in Path("AUDIT/audit.html").read_text(encoding="utf-8")
    said += [
        cli("report", "runs=run", "out=report.html"),
        cli("export", "run=run", "cases=true", "out=export"),
    ]
    for page in ("report.html", "export/README.md"):
        assert "read from reports by rules" in Path(page).read_text(encoding="utf-8")
    written = [
        path for path in Path().rglob("*") if path.is_file() and path.name not in ("home.csv", "other.csv")
    ]
    assert Path("run/train.log") in written
    assert [path for path in written if SECRET.lower().encode() in path.read_bytes().lower()] == []
    assert not any(SECRET in shown.out + shown.err for shown in said)


def test_chexpert_f1(cli):
    """Effusion: 1 right, 1 missed. Edema: 1 right, in doubt. No Finding: 1 right, 1 wrong. Fracture: 1 wrong."""
    pairs = [
        ("Left effusion. Edema.", "Pleural fluid, and possible edema."),
        ("Right effusion.", "The lungs are clear."),
        ("Normal chest.", "No effusion."),
        ("No pneumothorax. A catheter.", "A rib fracture."),
        ("Kein Pneumothorax.", "Pneumothorax."),
    ]
    for name, texts in zip(("truth.csv", "run.csv"), zip(*pairs, strict=True), strict=True):
        save(name, [(f"i{n}", text) for n, text in enumerate(texts)], ("ID", "Caption"))
    options = (
        "task=captions",
        "truth=truth.csv",
        "predictions=run.csv",
        "scores=[chexpert_f1,chexpert_macro_f1]",
    )
    found = json.loads(cli("score", *options, "baseline_from=truth.csv", "json=true").out)
    # The fourth pair also misses No Finding and Support Devices. The fifth is left out.
    assert found["chexpert_f1"] == pytest.approx(2 * 3 / (2 * 3 + 2 + 3)) and found["chexpert_f1_images"] == 4
    assert found["chexpert_macro_f1"] == pytest.approx((2 / 3 + 1 + 2 / 4 + 0 + 0) / 5)
    assert found["chexpert_f1_baseline"] > 0.4
    assert "not CheXbert's number" in cli("score", *options).out
