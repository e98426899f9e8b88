import shutil
import subprocess
import sys

import pytest
from PIL import Image

from medcap import api
from medcap.__main__ import main
from medcap.data import Demo
from tests.analysis.audit.tables import figures, table
from tests.analysis.browser import Visit

SCRIPT = "<script>window.ran=1</script>"
TAG = '"><img src=x onerror=window.ran=1>'
SECRETS = ("scan0", "scan1", "flawed", "window.ran", "caliper", "data:image")


@pytest.fixture(scope="module")
def flawed(tmp_path_factory, cache_home):
    """Twelve training and six validation rows, with one flaw of each kind."""
    folder = tmp_path_factory.mktemp("flawed")
    images = folder / "images"
    images.mkdir()
    for index, record in enumerate(Demo(size=40, seed=0).load(cache_home).splits["train"][:17]):
        shutil.copy(record.images[0].path, images / f"scan{index:02}.jpg")
    with Image.open(images / "scan00.jpg") as original:
        original.resize((150, 130)).save(images / "scan12.jpg", quality=60)
    shutil.copy(images / "scan01.jpg", images / "scan02.jpg")
    (images / "scan13.jpg").write_bytes((images / "scan13.jpg").read_bytes()[:2000])
    Image.new("L", (64, 64), 9).save(images / "scan14.jpg")
    arrowed, plain = ("C0000001;C0000002;<i>C3</i>", f"Caliper {SCRIPT}"), ("C0000004", f"Normal {SCRIPT}")
    rows = [(f"scan{i:02}", *(arrowed if i < 7 else plain), "train", f"smith{i}") for i in range(1, 12)]
    rows += [("scan00", *arrowed, "train", TAG), ("scan12", "C0000001;C0000009", "Caliper", "val", TAG)]
    rows += [(f"scan{i}", "C0000001", "Caliper", "val", f"smith{i}") for i in range(13, 17)]
    return table(folder, [*rows, (SCRIPT, *plain, "val", "smith17")])


@pytest.fixture(scope="module")
def audited(flawed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    assert main(["audit", *flawed, f"out={folder}"]) == 0
    return folder


def test_every_planted_flaw_is_found(audited):
    audit = figures(audited)
    assert audit["format_version"] == 1
    assert [(d["identical"], d["splits"], [c["id"] for c in d["copies"]]) for d in audit["duplicates"]] == [
        (False, ["train", "val"], ["scan00", "scan12"]),
        (True, ["train"], ["scan01", "scan02"]),
    ]
    faults = {fault["kind"]: fault["id"] for fault in audit["faults"]}
    assert faults == {"missing": SCRIPT, "unreadable": "scan13", "blank": "scan14"}
    assert audit["shared_groups"] == [
        {"group": TAG, "records": {"train": 1, "val": 1}, "ids": {"train": ["scan00"], "val": ["scan12"]}}
    ]
    assert audit["unseen"] == {"val": {"concepts": {"C0000009": 1}, "labels": 1, "records": 1}}
    assert audit["concept_groups"] == [
        {"concepts": ["<i>C3</i>", "C0000001", "C0000002"], "with_all": 7, "with_any": 7, "word": "caliper"}
    ]
    # The two commonest concepts score 2/3 on four images and 1/2 on the fifth.
    assert audit["baselines"][0]["value"] == pytest.approx((4 * 2 / 3 + 1 / 2) / 5)


PROBLEMS = [
    "1 patient or article is in more than one split, with 2 images: 1 in train, 1 in val.",
    "2 images have a copy or near copy in another split: 1 in train, 1 in val.",
    "1 image is missing.",
    "1 image is unreadable, in val.",
    "1 image is blank, in val.",
]


def test_the_terminal_opens_with_the_problems_and_offers_a_private_page(cli, flawed, tmp_path):
    outcome = cli("audit", *flawed, f"out={tmp_path}")
    said = " ".join(outcome.out.split())
    assert said.startswith(f"Audit of table: 5 problems found in this data. Problem 1 {PROBLEMS[0]}")
    assert all(f"Problem {place} {text}" in said for place, text in enumerate(PROBLEMS, 1))
    assert said.index("data.skip_bad=true") < said.index("Worth knowing") < said.index("Image-blind")
    assert [
        found["text"] for found in figures(tmp_path)["findings"] if found["level"] == "problem"
    ] == PROBLEMS
    assert "patients' images" in outcome.err and "patient_data=false" in outcome.err


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_opens_with_the_problems_and_each_leads_to_its_evidence(open_page, audited, width):
    page = open_page(audited / "audit.html", width)
    assert page.locator("main h2").first.inner_text() == "5 problems found in this data"
    assert page.locator(".problems .what").all_inner_texts() == PROBLEMS
    first = page.locator(".problems .what").first.bounding_box()
    assert first["y"] + first["height"] < 700
    remedies = [
        "data.split_column=none",
        "in one split",
        "data.skip_bad=true",
        "Replace the files",
        "remove them",
    ]
    evidence = [TAG, "scan12", SCRIPT, "scan13", "scan14"]
    for problem, remedy, shown in zip(page.locator(".problems li").all(), remedies, evidence, strict=True):
        assert remedy in problem.inner_text()
        problem.get_by_role("link").press("Enter")
        assert shown in page.locator("section:focus").inner_text()
        assert 0 <= page.locator("section:focus").bounding_box()["y"] < 100


def test_without_patient_data_only_counts_and_labels_remain(cli, open_page, flawed, audited, tmp_path):
    def written(folder):
        return "".join(path.read_text(encoding="utf-8") for path in folder.iterdir()).lower()

    outcome = cli("audit", *flawed, f"out={tmp_path}", "patient_data=false")
    assert all(secret in written(audited) for secret in SECRETS)
    assert [secret for secret in SECRETS if secret in written(tmp_path) + outcome.out.lower()] == []
    private, full = figures(tmp_path), figures(audited)
    assert private["concepts"] == full["concepts"]
    assert [len(private[key]) for key in ("faults", "duplicates", "shared_groups")] == [3, 2, 1]
    assert private["affected"] == full["affected"]

    page = open_page(tmp_path / "audit.html")
    assert page.locator(".problems .what").all_inner_texts() == PROBLEMS
    page.locator("#target-0").get_by_role("button", name="C0000004").click()
    assert "5 images: 5 in train, 0 in val. Their pictures and ids are left out" in page.inner_text("#viewer")
    assert page.locator("img, #viewer li").count() == 0


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_works_offline_and_users_text_stays_text(open_page, audited, width):
    page = open_page(audited / "audit.html", width)
    assert page.evaluate("window.ran") is None
    assert page.locator("main i").count() == 0
    assert SCRIPT in page.inner_text("#faults") and TAG in page.inner_text("#patients")
    assert SCRIPT in page.inner_text("#target-1 tbody >> nth=0")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.links].every((link) => document.querySelector(link.hash))")

    page.locator("#groups").get_by_role("button", name="<i>C3</i>").click()
    assert page.inner_text("#viewer h2") == "concepts: <i>C3</i>"
    assert "“caliper” predicts it with F1 1.00" in page.inner_text("#viewer")
    assert SCRIPT in page.inner_text("#viewer")
    assert page.evaluate("window.ran") is None and page.locator("main i").count() == 0


def test_a_label_lists_an_unreadable_image_without_its_picture(open_page, audited):
    page = open_page(audited / "audit.html")
    page.locator("#target-0").get_by_role("button", name="C0000001").click()
    assert page.locator("#viewer li", has_text="scan13").locator("img").count() == 0
    assert page.locator("#viewer li").count() == 12 and "val scan13" in page.inner_text("#viewer")


def test_links_work_in_a_notebooks_frame(open_page, audited, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(api.Audit(audited / "audit.html")._repr_html_(), encoding="utf-8")
    frame = open_page(notebook).frame_locator("iframe")
    frame.locator(".problems a").first.click()
    assert TAG in frame.locator("section:focus").inner_text()
    frame.locator("#target-0").get_by_role("button", name="C0000004").click()
    assert frame.locator("#viewer img").count() == 5
    frame.get_by_role("button", name="Close").click()
    assert not frame.locator("#viewer").is_visible()


def test_the_browser_notices_faults(chromium, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=absent.png><script>nothing()</script>", encoding="utf-8")
    faults = " ".join(Visit(chromium, tmp_path / "bad.html", 400).faults)
    assert "request: file:" in faults and "script error: nothing" in faults


@pytest.mark.parametrize(
    ("column", "cell", "task"), [("concepts", "cyst", "concepts"), ("caption", "A cyst.", "captions")]
)
def test_a_set_with_one_kind_of_label(cli, tmp_path, column, cell, task):
    (tmp_path / "images").mkdir()
    for name in "ab":
        (tmp_path / "images" / f"{name}.png").write_bytes(b"")
    data = table(tmp_path, [("a", cell, "train"), ("b", cell, "val")], ("image", column, "split"))
    assert "2 images are unreadable: 1 in train, 1 in val." in cli("audit", *data, f"out={tmp_path}").out
    assert {baseline["task"] for baseline in figures(tmp_path)["baselines"]} == {task}


def test_the_demo_is_called_synthetic_and_needs_no_torch(tmp_path):
    code = "import sys; from medcap.audit import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "data=demo", "data.size=40", f"out={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout and "synthetic" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert figures(tmp_path)["duplicates"] == figures(tmp_path)["shared_groups"] == []


def test_a_sample_is_called_a_sample(cli, tmp_path):
    said = cli("audit", "data=demo", "data.size=40", "data.limit=3", f"out={tmp_path}").out
    assert "(a sample of up to 3 per split)" in said and "in this sample" in " ".join(said.split())
    assert figures(tmp_path)["splits"]["train"]["records"] == 3


def test_out_must_be_a_folder(cli, tmp_path):
    (tmp_path / "file").touch()
    assert "is a file" in cli("audit", "data=demo", f"out={tmp_path / 'file'}", code=2).err


def test_the_arrow_group_of_real_figures(cli, shared, tmp_path):
    cli("audit", "data=roco", f"data.root={shared / 'data/roco'}", f"out={tmp_path}")
    audit = figures(tmp_path)
    group = audit["concept_groups"][0]
    assert (set(group["concepts"]), group["word"]) == (
        {"C0376152", "C0771936", "C1837463", "C1546708"},
        "arrow",
    )
    assert audit["baselines"][0]["value"] == pytest.approx(0.171, abs=5e-4)
