import csv
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from medcap.scoring import summarise

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    "truth.csv": "ID,CUIs\nimg_1,C1;C2\nimg_2,\nimg_3,C3\n",
    "run.csv": "ID,CUIs\nimg_3,C3;C1\nimg_1,C1\nimg_2,\n",
    "other.csv": "img_1\tC2;c1\nimg_2\tC4\nimg_3\tC3\n",
    "short.csv": "ID,CUIs\nimg_1,C1\nimg_9,C1\n",
    "twice.csv": "ID,CUIs\nimg_1,C1\nimg_1,C2\n",
    "ids.txt": "img_2\nimg_3\nimg_1\n",
    "captions.csv": "ID,Caption\nimg_1,<unk> <unk> <unk> knee\nimg_2,left hip\n",
    "captions_2.csv": "ID,Caption\nimg_1,right knee\nimg_2,right hip\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        write(name, text)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


def read(name):
    return Path(name).read_text(encoding="utf-8-sig")


def scored(cli, *options):
    return json.loads(cli("score", *options, "json=true").out)


@pytest.mark.parametrize(
    ("task", "suffix", "edition", "expected"),
    [
        ("captions", "tsv", 2018, {"bleu": 0.3778981893}),
        ("concepts", "tsv", 2018, {"f1": 0.5082437174, "images": 386}),
        ("concepts", "tsv", 2019, {"f1": 0.5082437174, "images": 386}),
        ("concepts", "csv", 2025, {"f1": 0.5093691474, "secondary_f1": 0.4869244935, "images": 393}),
    ],
)
def test_the_organisers_figures(cli, shared, task, suffix, edition, expected):
    truth, run = (shared / f"vectors/{task}_{kind}.{suffix}" for kind in ("truth", "run"))
    manual = [f"manual_truth={truth}"] if edition == 2025 else []
    metrics = scored(
        cli, f"task={task}", f"truth={truth}", f"predictions={run}", f"edition={edition}", *manual
    )
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-10)


def test_json_is_the_summary(cli):
    metrics = scored(cli, "truth=truth.csv", "predictions=run.csv")
    assert metrics == summarise("concepts", [("C1", "C2"), (), ("C3",)], [("C1",), (), ("C3", "C1")])
    assert metrics["f1"] == pytest.approx(7 / 9)


@pytest.mark.parametrize("option", ["edition=2020", "skip_empty=true", "ids=two.txt"])
def test_leaving_images_out(cli, option):
    write("two.txt", "img_1.jpg\nimg_3.jpg\n")
    metrics = scored(cli, "truth=truth.csv", "predictions=run.csv", option)
    assert (metrics["f1"], metrics["images"]) == (pytest.approx(2 / 3), 2)


def test_table_with_a_baseline(cli):
    write("train.csv", "ID,CUIs\nimg_7,C3\nimg_8,C3\n")
    name = "tests.scoring.samples.jaccard"
    out = cli(
        "score", "truth=truth.csv", "predictions=run.csv", "baseline_from=train.csv", f"scores=[f1,{name}]"
    ).out
    row = next(line for line in out.splitlines() if line.startswith("F1")).split()
    assert (row[1], row[5]) == ("0.7778", "0.3333")
    assert "mean 1.0, least 0, most 2" in out
    assert out.isascii() and max(map(len, out.splitlines())) <= 80


def test_empty_references_are_reported(cli):
    write("blank.csv", "ID,Caption\nimg_1,\nimg_2,hip\n")
    assert (
        "no caption for 1 "
        in cli("score", "task=captions", "truth=blank.csv", "predictions=captions.csv").err
    )


def test_several_references(cli):
    write("references.csv", "ID,Caption\nimg_1,a lung\nimg_2,right hip\nimg_1,right knee\n")
    assert scored(cli, "task=captions", "truth=references.csv", "predictions=captions_2.csv")["rouge1"] == 1


@pytest.mark.parametrize("edition", [[], ["edition=2024"]])
def test_warns_of_what_the_organisers_would_score_differently(cli, edition):
    write("stray.csv", FILES["run.csv"].replace("C3;C1", "C3;C1;C1;"))
    outcome = cli("score", "truth=truth.csv", "predictions=stray.csv", *edition)
    assert "0.7778" in outcome.out
    assert "line 2: Stray" in outcome.err and "line 2: Repeated concept: C1" in outcome.err
    assert "warning" not in cli("score", "truth=truth.csv", "predictions=run.csv", *edition).err


def test_per_label_table(cli):
    write("truth.csv", "ID,Labels\nimg_1,=Mass\nimg_2,\nimg_3,\n")
    write("run.csv", "ID,Labels\nimg_1,=Mass\nimg_2,=Mass\nimg_3,\n")
    write("sure.csv", "ID;Label;Confidence\nimg_1;=Mass;0,6\nimg_2;=Mass;90%\n")
    cli("score", "truth=truth.csv", "predictions=run.csv", "confidences=sure.csv", "per_label=labels.csv")
    (row,) = csv.DictReader(read("labels.csv").splitlines())
    assert row["label"] == "'=Mass"
    assert [row[key] for key in ("precision", "recall", "specificity", "auroc")] == [
        "0.5",
        "1.0",
        "0.5",
        "0.5",
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("img_1,C1,1.5", "line 2: '1.5'"),
        ("img_1,C1,nan", "line 2: 'nan'"),
        ("img_1,C1,1\nimg_1,c1,0", "line 3"),
        ("img_9,C1,1", "unknown (1): img_9"),
    ],
)
def test_bad_confidences(cli, rows, message):
    write("sure.csv", f"ID,Label,Confidence\n{rows}\n")
    options = "truth=truth.csv predictions=run.csv confidences=sure.csv per_label=labels.csv"
    assert message in cli("score", *options.split(), code=2).err


@pytest.mark.parametrize(
    ("scores", "slow"), [("rouge1,cider", {"torch", "nltk", "sklearn", "scipy.stats"}), ("bleu", {"torch"})]
)
def test_scoring_imports_nothing_slow_that_it_does_not_need(tmp_path, scores, slow):
    files = [f"{key}={tmp_path / 'captions.csv'}" for key in ("truth", "predictions")]
    program = (
        "import sys; from medcap.score import main; assert main(sys.argv[1:]) == 0; "
        f"assert not {slow} & set(sys.modules)"
    )
    arguments = ("task=captions", f"scores=[{scores}]", *files)
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, cwd=ROOT)


def test_check_lists_faults_with_their_lines(cli):
    assert "no faults" in cli("check", "submission=run.csv", "ids=ids.txt", "edition=2024").out
    out = cli("check", "submission=twice.csv", "ids=ids.txt", "edition=2024", code=1).out
    assert "line 3: img_1 is also on line 2" in out and "img_3 has no row" in out and "3 faults" in out


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("inputs=[run.csv,other.csv] rule=union", ["img_3,C3;C1", "img_1,C1;C2", "img_2,C4"]),
        ("inputs=[run.csv,other.csv] rule=intersection", ["img_3,C3", "img_1,C1", "img_2,"]),
        ("inputs=[run.csv,other.csv,truth.csv] rule=vote", ["img_3,C3", "img_1,C1;C2", "img_2,"]),
        ("inputs=[run.csv,other.csv,truth.csv] rule=vote votes=3", ["img_3,C3", "img_1,C1", "img_2,"]),
        (
            "task=captions inputs=[captions.csv,captions_2.csv] rule=most_known",
            ["img_1,right knee", "img_2,left hip"],
        ),
    ],
)
def test_merge(cli, options, rows):
    cli("merge", *options.split(), "out=merged.csv")
    assert read("merged.csv").splitlines()[1:] == rows


def test_merge_writes_a_submission(cli):
    cli("merge", "inputs=[run.csv,truth.csv]", "rule=union", "out=merged.zip", "edition=2026", "ids=ids.txt")
    cli("check", "submission=merged.zip", "edition=2026", "ids=ids.txt")
    assert scored(cli, "truth=truth.csv", "predictions=merged.zip")["f1"] == pytest.approx(8 / 9)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score truth=truth.csv predictions=short.csv", "missing (2): img_2, img_3\n  unknown (1): img_9"),
        ("score truth=truth.csv predictions=twice.csv", "img_1 (lines 2, 3)"),
        ("score truth=truth.csv predictions=absent.csv", "absent.csv"),
        ("score truth=truth.csv predictions=run.csv edition=2019 manual_truth=truth.csv", "no secondary F1"),
        ("score truth=truth.csv predictions=run.csv confidences=run.csv", "per_label=FILE"),
        ("score truth=truth.csv predictions=run.csv per_label=run.csv", "one of the inputs"),
        ("score truth=truth.csv predictions=run.csv bertscore_layer=0", "scores=[bertscore]"),
        ("score task=captions truth=truth.csv predictions=run.csv skip_empty=false", "task=concepts"),
        ("check submission=run.csv edition=2026", "ids=FILE"),
        ("check submission=absent.csv edition=2024", "absent.csv"),
        ("check submission=run.csv edition=2024 ids=twice.csv", "more than once: img_1"),
        ("merge inputs=[run.csv] rule=union out=merged.csv", "two or more"),
        ("merge inputs=[run.csv,short.csv] rule=union out=merged.csv", "unknown (1): img_9"),
        ("merge inputs=[run.csv,other.csv] rule=most_known out=merged.csv", "does not merge concepts"),
        ("merge inputs=[run.csv,other.csv] rule=vote votes=0 out=merged.csv", "from 1 to 2"),
        ("merge inputs=[run.csv,other.csv] rule=union out=run.csv", "one of the inputs"),
        ("merge inputs=[run.csv,other.csv] rule=union out=merged.zip", "edition="),
    ],
)
def test_mistakes(cli, command, message):
    outcome = cli(*command.split(), code=2)
    assert message in outcome.err and not outcome.out
    assert {path.name: read(path) for path in Path().iterdir()} == FILES


@pytest.mark.parametrize("header", ["ID,CUIs,prediction", "ID,truth,predictions", "ID,labels,y_pred"])
def test_a_table_that_holds_both_sides_is_not_scored_against_itself(cli, header):
    write("both.csv", f"{header}\nimg_1,C1;C2,C1\nimg_2,C3,C4\n")
    assert scored(cli, "truth=both.csv", "predictions=both.csv")["f1"] == pytest.approx(1 / 3)


def test_generated_captions_beside_their_references(cli):
    write("both.csv", "ID,Caption,Generated caption\nimg_1,left knee,left hip\nimg_2,skull,hand\n")
    assert scored(cli, "task=captions", "truth=both.csv", "predictions=both.csv")["rouge1"] == 0.25


@pytest.mark.parametrize(
    "truth",
    [
        "Accession,Labels\n7,Mass;Edema\n8,Edema\n",
        "ID,Accession,Labels\n1,007,Mass;Edema\n2,008,Edema\n",
        "path,Labels\nC:\\scans\\007.png,Mass;Edema\nC:\\scans\\008.png,Edema\n",
        "id,Findings,Mass,Edema\n007,A mass with some edema.,1,1\n008,There is only edema.,0,1\n",
    ],
)
def test_the_sheet_that_trained_a_model_scores_its_predictions(cli, truth):
    write("sheet.csv", truth)
    write("val.csv", "ID,CUIs\n008,Edema\n007,Mass\n")
    write("sure.csv", "ID,Label,Confidence\n007,Mass,0.9\n008,Mass,0.1\n")
    options = ("ids=val.csv", "confidences=sure.csv", "per_label=labels.csv")
    assert scored(cli, "truth=sheet.csv", "predictions=val.csv", *options)["f1"] == pytest.approx(5 / 6)
    assert {row["label"]: row["auroc"] for row in csv.DictReader(read("labels.csv").splitlines())}[
        "Mass"
    ] == "1.0"


@pytest.mark.parametrize(
    ("truth", "run"), [("p1/a p2/a", "a b"), ("p1/a b", "p2/a b"), ("7 007", "07 007.0")]
)
def test_an_id_that_could_be_another_image_is_not_matched(cli, truth, run):
    for name, ids in (("truth.csv", truth), ("run.csv", run)):
        write(name, "ID,CUIs\n" + "".join(f"{image},C1\n" for image in ids.split()))
    assert "missing (" in cli("score", "truth=truth.csv", "predictions=run.csv", code=2).err


def test_a_respelled_id_is_still_a_fault_for_the_organisers(cli):
    write("run.csv", read("run.csv").replace("img_1", "IMG_1"))
    warnings = cli("score", "truth=truth.csv", "predictions=run.csv", "edition=2024").err
    assert "IMG_1 to img_1" in warnings
    assert "'IMG_1' is not in the list" in warnings


def test_check_refuses_a_zip_that_unpacks_past_the_limit(cli, monkeypatch):
    monkeypatch.setattr("medcap.formats.decoding.MAX_TABLE_BYTES", 1000)
    with zipfile.ZipFile("run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("submission.csv", "\n" * 1001)
    assert "limit of 1,000 bytes" in cli("check", "submission=run.zip", "edition=2025", code=2).err


def test_a_truth_with_no_concept_at_all_is_named(cli):
    write("truth.csv", "ID,CUIs\nimg_1,\nimg_2,\nimg_3,\n")
    assert "No image in truth.csv has a concept" in cli("score", "truth=truth.csv", "predictions=run.csv").err
