import pytest

from medcap.text.normalise import rouge_words, stems_2017, stop_words, text_2023


def test_stop_list_is_that_of_2017(shared):
    assert stop_words() == set((shared / "vectors/stopwords_2017.txt").read_text(encoding="utf-8").split())


@pytest.mark.parametrize(
    ("text", "stems"),
    [
        ("The lesions cannot be seen.", ["lesion", "seen"]),
        ("gimme gonna gotta lemme wanna", ["gim", "gon", "na", "got", "ta", "lem", "wan", "na"]),
        ("X-ray, 3.5 cm; it doesn't", ["xray", "35", "cm", "doesnt"]),
        ("T2–weighted “target”", ["t2–weight", "“target”"]),
        ("<unk> of the", ["unk"]),
    ],
)
def test_stems_2017(text, stems):
    assert stems_2017(text) == stems


def test_later_text():
    assert text_2023("T2-weighted, 3.5 cm") == "tnumberweighted numbernumber cm"
    assert rouge_words("naïve T2–weighted", accents=False) == ["na", "ve", "tnumber", "weighted"]
    assert rouge_words("naïve T2–weighted") == ["naïve", "tnumber", "weighted"]
