import io
from dataclasses import replace

import pytest
from PIL import Image

from medcap.analysis.report.gallery import gallery_data
from medcap.contracts import Neighbour, Prediction, Record
from tests.analysis.studies import centre_of_colour, grey, spot, study_of, write_page

SCRIPT = "</script><script>window.ran=1</script><!--"
TAG = '"><img src=x onerror=window.ran=1>'


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_concepts_are_marked_ordered_and_searched(tmp_path, open_page):
    image = grey(tmp_path / "a.png")
    truths = {"half": ("C1", "C2"), SCRIPT: ("C2",), "unlabelled": None, "whole": ("c1",)}
    answers = [("C1", "C3"), ("C1",), ("C3",), ("C1",)]
    records = [Record(name, image, truth) for name, truth in truths.items()]
    names = {"C1": "Cyst", "C2": "Liver", "C3": TAG}
    study = study_of(
        records, [Prediction(concepts=a) for a in answers], concept_names=names, concept_types=names
    )
    page = open_page(write_page(study, tmp_path / "page.html"))
    assert texts(page, ".card .id") == ["whole", "half", SCRIPT, "unlabelled"]
    marked = [texts(page, f".card:nth-child(2) .{kind} > span") for kind in ("right", "wrong", "missed")]
    assert marked == [["Cyst"], [TAG], ["Liver"]]
    assert texts(page, ".card:last-child :is(.right, .wrong, .missed)") == []
    page.select_option("#order", "worst")
    assert texts(page, ".card .id") == [SCRIPT, "half", "whole", "unlabelled"]
    page.fill("#query", "LIVER")
    assert texts(page, ".card .id") == [SCRIPT, "half"] and page.inner_text("#found") == "2 of 4"
    page.select_option("#within", "wrong")
    assert texts(page, ".card .id") == []
    page.click("#term-rows a:has-text('Cyst')")
    assert texts(page, ".card .id") == ["half", "whole"]
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(("size", "width"), [((300, 120), 1280), ((120, 300), 360)])
def test_choosing_a_word_shows_its_own_map_in_its_place(tmp_path, open_page, size, width):
    caption, box = f"A cyst, a cyst. {SCRIPT}", (0.1, 0.2, 0.9, 1.0)
    places = [("a", 0, 0), ("cyst", 2, 1), (",", 0, 0), ("<unk>", 0, 0), ("a", 0, 0), ("cyst", 1, 3)]
    evidence = tuple(spot(*place, box, gate=step / 10) for step, place in enumerate(places))
    record = Record("scan", grey(tmp_path / "a.png", size), captions=(TAG,))
    study = study_of([record], [Prediction(caption=caption, evidence=evidence)])
    page = open_page(write_page(study, tmp_path / "page.html"), width)
    assert texts(page, ".said") == [caption] and TAG in page.inner_text(".card")
    page.add_style_tag(content="figcaption { opacity: 0 }")
    word = page.locator(".card button:has-text('cyst')").last
    word.click()
    assert page.inner_text("figcaption") == "cyst · gate 0.50"
    shown = Image.open(io.BytesIO(page.locator(".frame img").screenshot()))
    assert shown.width / shown.height == pytest.approx(size[0] / size[1], rel=0.03)
    assert centre_of_colour(shown) == pytest.approx((0.1 + 0.8 * 3.5 / 5, 0.2 + 0.8 * 1.5 / 4), abs=0.02)
    word.click()
    assert page.is_hidden(".card canvas") and page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_full_page_keeps_every_answer_and_spreads_its_pictures(tmp_path, open_page):
    image = grey(tmp_path / "a.png")
    records = [Record(f"scan{n:03}", image, ("C1",)) for n in range(300)]
    study = study_of(records, [Prediction(concepts=("C1" if n < 150 else "C2",)) for n in range(300)])
    path = write_page(study, tmp_path / "page.html", most_bytes=110_000)
    assert 100_000 < path.stat().st_size <= 110_000
    page = open_page(path)
    ranks = page.evaluate("gallery.entries.flatMap((entry, rank) => entry.picture ? [rank] : [])")
    assert (ranks[0], ranks[-1]) == (0, 299) and len(ranks) < 100
    assert {rank // 30 for rank in ranks} == set(range(10))
    page.click("#more")
    assert texts(page, ".card .id") == [f"scan{rank:03}" for rank in ranks[:32]]
    page.fill("#query", f"scan{min(set(range(300)) - set(ranks)):03}")
    assert page.inner_text("#found") == "0 of 300, and 1 with no picture"
    page.uncheck("#pictured")
    assert page.locator(".card").count() == 1


def test_a_neighbour_has_a_picture_only_if_it_is_the_same_readable_record(tmp_path):
    image = grey(tmp_path / "a.png")
    train = [Record("same", image, ("C1",)), Record("reused", image, ("C2",))]
    train.append(Record("lost", grey(tmp_path / "b.png"), ("C1",)))
    (tmp_path / "b.png").unlink()
    found = Prediction(concepts=("C1",), neighbours=tuple(Neighbour(r.id, 0.5, ("C1",)) for r in train))
    study = study_of([replace(train[0], id="scan")], [found], train)
    (entry,) = gallery_data(study, 10**6)["entries"]
    assert ["picture" in near for near in entry["neighbours"]] == [True, False, False]


def test_claims_are_marked_and_searched_by_verdict(tmp_path, open_page):
    image, own = grey(tmp_path / "a.png"), {"version": 1, "extends": "default", "finding": {TAG: "ranula"}}
    references = {"judged": ("Axial CT. No effusion.",), "unlabelled": (), "true": ("A ranula",)}
    records = [Record(name, image, captions=captions) for name, captions in references.items()]
    captions = ["Axial MRI of a left cyst with no effusion", "CT radiograph", "Ranula"]
    study = study_of(records, [Prediction(caption=text) for text in captions], claim_vocabulary=own)
    page = open_page(write_page(study, tmp_path / "page.html"))
    assert texts(page, ".card .id") == ["true", "judged", "unlabelled"]
    marked = [texts(page, f".card .{kind}") for kind in ("supported", "unsupported", "contradicted")]
    assert marked == [[TAG, "axial", "no effusion"], ["left (cyst)", "cyst"], ["MRI", "contradicts itself"]]
    assert texts(page, ".card:last-child .chip") == ["CT", "X-ray", "contradicts itself"]
    page.select_option("#within", "contradicted")
    assert texts(page, ".card .id") == ["judged"]
    page.fill("#query", "cyst")
    assert texts(page, ".card .id") == []
