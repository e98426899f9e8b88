import pytest

from medcap.text.claims import Claim, Reader, load_vocabulary
from medcap.text.sentences import write_caption

VOCABULARY = load_vocabulary()
CT, ABDOMEN, CYST = Claim("modality", "CT"), Claim("region", "abdomen"), Claim("finding", "cyst")


@pytest.mark.parametrize(
    ("claims", "caption"),
    [
        ([], "Medical image."),
        ([ABDOMEN], "Image of the abdomen."),
        ([Claim("modality", "X-ray"), Claim("plane", "lateral")], "Lateral radiograph."),
        ([CT, ABDOMEN, Claim("region", "pelvis")], "CT image of the abdomen and pelvis."),
        ([CT, ABDOMEN, Claim("region", "liver")], "CT image of the liver."),
        ([CT, Claim("contrast", "contrast", "negated")], "Non-contrast CT image."),
        ([CT, Claim("side", "left", about="cyst")], "CT image."),
        (
            [CT, CYST, Claim("side", "left", about="cyst"), Claim("finding", "ascites", "negated")],
            "CT image showing a cyst on the left, with no ascites.",
        ),
        (
            [CT, CYST, *(Claim("finding", name) for name in ("mass", "tumour", "stent"))],
            "CT image showing a cyst, a tumour and a stent.",
        ),
        (
            [CT, *(Claim("finding", name, "negated") for name in ("tumour", "mass"))],
            "CT image showing no mass.",
        ),
    ],
)
def test_the_sentence(claims, caption):
    assert write_caption(VOCABULARY, claims) == caption


@pytest.mark.parametrize("facet", ["modality", "plane", "region", "contrast", "finding"])
def test_every_value_is_read_back_from_its_sentence(facet):
    reader = Reader()
    for value in VOCABULARY.values(facet):
        others = [Claim("modality", "X-ray")] * (facet != "modality")
        caption = write_caption(VOCABULARY, [Claim(facet, value), *others])
        assert value in reader.read(caption).affirmed(facet), caption
