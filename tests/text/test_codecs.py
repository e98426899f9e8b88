import pytest
from hypothesis import given
from hypothesis import strategies as st

from medcap.text import ConceptCodec, WordCodec

CONCEPTS = [("C3", "C1"), ("C1", "C2"), ("C1", "C2", "C4"), ()]


def fitted(codec, truths):
    codec.fit(truths)
    return codec


def round_trip(codec, truth):
    return [codec.decode(target) for target in codec.targets(truth)]


def test_concepts_keep_the_files_order_or_go_commonest_first():
    truth = ("C4", "c1", "C9", "C2", "C1")
    assert round_trip(fitted(ConceptCodec("file", 1, None), CONCEPTS), truth) == [("C4", "C1", "C2")]
    assert round_trip(fitted(ConceptCodec("commonest", 2, None), CONCEPTS), truth) == [("C1", "C2")]


def test_the_vocabulary_is_the_training_concepts_and_three_special_tokens():
    codec = fitted(ConceptCodec("file", 1, None), CONCEPTS)
    assert (len(codec), codec.longest) == (7, 3)
    assert codec.decode([4, 3, 4, 6]) == ("C2", "C1", "C4")


def test_an_image_over_the_cap_is_left_out_and_a_normal_one_is_kept():
    codec = fitted(ConceptCodec("file", 1, 2), CONCEPTS)
    assert [len(codec.targets(truth)) for truth in CONCEPTS] == [1, 1, 0, 1]
    assert fitted(ConceptCodec("file", 1, 19), CONCEPTS).longest == 19


def test_readable_captions_come_back_as_written():
    caption = "Axial T2-weighted MRI shows a 3.5 cm cyst (arrow), as on CT. The axial view is clear."
    codec = fitted(WordCodec(False, 1, False, None), [(caption,)])
    assert round_trip(codec, (caption, "the cyst")) == [caption, "The cyst"]
    assert codec.token(codec.banned[-1]) == "<unk>"


def test_the_papers_text_is_stemmed_and_rare_words_become_unknown():
    truths = [("The lesions of the knee.",)] * 4 + [("Rarely seen",)] * 3
    codec = fitted(WordCodec(True, 4, True, None), truths)
    assert round_trip(codec, ("A lesion is rarely in knees",)) == ["lesion <unk> knee"]
    assert codec.unknown not in codec.banned


@pytest.mark.parametrize(
    "caption",
    [
        "Малый выпот слева. В лёгких чисто.",
        "Μικρή συλλογή αριστερά.",
        "左肺结节 5 mm，未见积液。CT示2处",
        "左肺 结节",
        "胸部レントゲン：異常なし。",
        "ปอดซ้ายมีน้ำ ไม่พบก้อน",
        "बाएँ फेफड़े में गाँठ है।",
        "لا يوجد انصباب، القلب طبيعي.",
        "좌측 폐 결절.",
        "Épanchement gauche. β cells of 3 cm².",
    ],
)
def test_a_caption_in_any_script_comes_back_as_written(caption):
    codec = fitted(WordCodec(False, 1, False, None), [(caption,)])
    assert round_trip(WordCodec(False, 1, False, None, **codec.saved_settings()), (caption,)) == [caption]


def test_chinese_is_learnt_by_character_and_a_released_vocabulary_keeps_its_words():
    assert round_trip(fitted(WordCodec(False, 1, False, None), [("左肺", "结节")]), ("肺结节",)) == ["肺结节"]
    assert round_trip(WordCodec(False, 1, False, None, ["<unk>", "左肺", "结节"]), ("左肺 结节",)) == [
        "左肺 结节"
    ]


@given(st.text(st.sampled_from("aB1_ .,-'/(\t\n\x1c\x00")), st.sampled_from([None, 3]))
def test_ascii_is_split_as_any_text_is_and_a_restored_codec_gives_the_same_ids(text, max_words):
    truth = (f"The {text} end", f"The {text} end é")
    codec = fitted(WordCodec(False, 1, False, max_words), [truth])
    plain, accented = codec.targets(truth)
    assert plain == accented[: len(plain)] and len(accented) - len(plain) <= 1
    assert WordCodec(False, 1, False, max_words, **codec.saved_settings()).targets(truth) == [plain, accented]
