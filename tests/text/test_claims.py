import random

import pytest
import yaml

from medcap.data.demo.cases import FINDINGS, MODALITIES, invent_case
from medcap.errors import MedcapError
from medcap.text.claims import FACETS, Reader, Vocabulary, contradicts_itself, load_vocabulary, verdicts

READER = Reader()
MARKS = {"affirmed": "", "negated": "-", "uncertain": "?"}


def said(text, *facets, reader=READER):
    claims = reader.read(text).claims
    return {MARKS[claim.status] + claim.value for claim in claims if not facets or claim.facet in facets}


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        (
            "Axial contrast-enhanced CT of the abdomen showing a left renal cyst.",
            "axial, contrast, CT, abdomen, left, kidney, cyst",
        ),
        ("Non-contrast head C.T: subdural HAEMATOMAS", "-contrast, head, CT, brain, haemorrhage"),
        ("CT without contrast of a liver mass", "CT, -contrast, liver, mass"),
        ("Sagittal T2-weighted image with no enhancement", "sagittal, MRI, contrast"),
        ("AP and lateral radiographs of the femoral head", "frontal, lateral, X-ray, hip"),
        ("A lesion of the frontal lobe and the lateral ventricle", "lesion, brain"),
        ("CT angiogram of the left ventricle (arrow head)", "CT angiography, heart"),
        ("FDG PET-CT. A mass-like area near the cystic duct", "PET, PET/CT, biliary tract"),
        ("X-ray computed tomography of the renal pelvis", "CT, kidney"),
        ("No liver lesion", "liver, -lesion"),
        ("Ultrasound, not CT.", "ultrasound, -CT"),
        ("Échographie", "ultrasound"),
        ("", ""),
        ("胸部", ""),
    ],
)
def test_each_facet_is_read(text, claims):
    assert said(text) == set(filter(None, claims.split(", ")))


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        (
            "No pneumothorax, pleural effusion, or focal consolidation.",
            "-pneumothorax, -pleural effusion, -consolidation",
        ),
        ("no pneumothorax . small left pleural effusion .", "-pneumothorax, pleural effusion"),
        ("There is no fracture, but a 2.5 cm cyst is seen", "-fracture, cyst"),
        ("A mass without calcification", "mass, -calcification"),
        ("A non-calcified nodule", "-calcification, nodule"),
        ("The cyst is no longer seen", "-cyst"),
        ("The mass in the liver was not seen", "-mass"),
        ("No change in the effusion", "effusion"),
        ("No flow within the aneurysm", "aneurysm"),
        ("Complete resolution of the pneumothorax", "-pneumothorax"),
        ("Partial resolution of the pneumothorax", "pneumothorax"),
        ("Ascites (not shown) and a hernia", "ascites, hernia"),
        ("An opacity suspicious for pneumonia", "opacity, ?pneumonia"),
        ("Pneumonia cannot be excluded.", "?pneumonia"),
        ("No opacity to suggest pneumonia.", "-opacity, -pneumonia"),
        ("The heart is normal in size. The lungs are clear.", "-cardiomegaly, -opacity"),
        ("Pneumothorax: none. Effusion: no. Fracture: absent", "-pneumothorax, -effusion, -fracture"),
        ("Effusion: no", "-effusion"),
        ("Effusion: no change. Mass: yes", "effusion, mass"),
        ("No fracture\r\nLeft effusion\n- no cyst\n- mass", "-fracture, effusion, -cyst, mass"),
        ("No evidence of\npneumothorax", "-pneumothorax"),
        ("There isn't any effusion. The cyst wasn\u2019t seen", "-effusion, -cyst"),
        ("The heart is mildly enlarged.", "cardiomegaly"),
    ],
)
def test_negation_and_doubt_keep_to_their_scope(text, findings):
    assert said(text, "finding") == set(findings.split(", "))


def test_terms_are_found_in_a_script_with_no_spaces():
    content = {
        "modality": {"CT": {}},
        "finding": {"cyst": "囊肿", "mass": "肿块"},
        "cues": {"negation": "未见"},
    }
    reader = Reader(Vocabulary({"version": 1, **content}))
    assert said("腹部CT未见囊肿。可见肿块", reader=reader) == {"CT", "-cyst", "mass"}


def test_the_demo_captions_read_as_the_cases_that_they_were_made_from():
    kinds = {
        "xray": {"X-ray", "chest"},
        "ct": {"CT", "abdomen"},
        "mri": {"MRI", "brain"},
        "ultrasound": {"ultrasound", "liver"},
    }
    chance = random.Random(0)
    for modality in list(MODALITIES) * 50:
        case = invent_case(modality, chance)
        reading = READER.read(case.caption)
        assert said(case.caption, "modality", "region") == kinds[modality]
        assert reading.affirmed("finding") == set(case.findings) <= set(FINDINGS)
        sides = {name: "right" if box[0] + box[2] < 1 else "left" for name, box in case.findings.items()}
        assert {claim.about: claim.value for claim in reading.claims if claim.facet == "side"} == sides


def test_each_value_is_read_from_its_own_words():
    vocabulary = READER.vocabulary
    for facet in FACETS:
        for value in vocabulary.values(facet):
            text = vocabulary.say(facet, value) + (" view" if facet == "plane" else "")
            assert said(text, facet) == {value}


@pytest.mark.parametrize(
    ("caption", "reference", "verdict"),
    [
        ("CT", "PET/CT", "supported"),
        ("PET/CT", "CT", "unsupported"),
        ("angiogram", "CT angiography", "unsupported"),
        ("CT angiography", "MR angiography", "contradicted"),
        ("MRI", "CT", "contradicted"),
        ("MRI", "(a) CT and (b) MRI", "supported"),
        ("MRI", "A cyst.", "unsupported"),
        ("axial", "coronal", "contradicted"),
        ("chest", "lung", "supported"),
        ("heart", "lung", "unsupported"),
        ("pelvis", "liver", "unsupported"),
        ("knee", "brain", "contradicted"),
        ("unenhanced", "with contrast", "contradicted"),
        ("a mass", "a carcinoma", "supported"),
        ("a tumour", "a mass", "unsupported"),
        ("a cyst", "a fracture", "unsupported"),
        ("a cyst", "no focal lesion", "contradicted"),
        ("a cyst", "no other lesion", "unsupported"),
        ("a cyst", "no lesion in the liver", "unsupported"),
        ("no abnormality", "a cyst", "contradicted"),
        ("no cyst", "no abnormality", "supported"),
        ("possible cyst", "a cyst", "supported"),
        ("a cyst", "a possible cyst", "unsupported"),
        ("left cyst", "a cyst on the right and a stent on the left", "contradicted"),
        ("left cyst", "bilateral cysts", "supported"),
        ("left cyst", "a stent on the right", "unsupported"),
    ],
)
def test_a_claim_is_judged_against_the_reference(caption, reference, verdict):
    assert verdicts(READER.vocabulary, READER.read(caption), [READER.read(reference)])[0] == verdict


@pytest.mark.parametrize(
    ("caption", "contradicts"),
    [
        ("CT radiograph of the chest", True),
        ("Axial coronal CT", True),
        ("A cyst and no cyst", True),
        ("No abnormality. A mass.", True),
        ("Non-contrast CT with contrast", True),
        ("Axial and coronal CT", False),
        ("(a) CT of a cyst. (b) MRI shows no cyst.", False),
        ("FDG PET/CT: the CT shows a mass", False),
        ("A left effusion. No right effusion.", False),
        ("A nodule. No acute bony abnormality.", False),
        ("The lungs are clear. Cardiomegaly.", False),
    ],
)
def test_a_caption_can_contradict_itself(caption, contradicts):
    assert contradicts_itself(READER.vocabulary, READER.read(caption)) == contradicts


def vocabulary_of(tmp_path, text):
    (path := tmp_path / "words.yaml").write_text(text, encoding="utf-8")
    return load_vocabulary(path)


def test_a_file_extends_the_vocabulary_and_survives_as_plain_values(tmp_path):
    own = vocabulary_of(
        tmp_path,
        "version: 1\nextends: default\nmodality: {CT: tac}\nfinding:\n  ranula: {is: cyst}\n"
        "ignore: {modality: us}\ncues: {negation: kein}",
    )
    again = Vocabulary(yaml.safe_load(yaml.safe_dump(own.to_dict())))
    assert again == own != load_vocabulary() and "lesion" in again.lineage("finding", "ranula")
    assert said("TAC, US, MRI: ranulas, kein Tumor", reader=Reader(again)) == {
        "CT",
        "MRI",
        "ranula",
        "-tumour",
    }
    assert said("TAC, US", reader=Reader()) == {"ultrasound"}


def test_a_files_own_term_beats_a_phrase_that_the_built_in_vocabulary_ignores(tmp_path):
    own = vocabulary_of(tmp_path, "version: 1\nextends: default\nfinding:\n  multiple sclerosis:")
    assert said("Multiple sclerosis", reader=Reader(own)) == {"multiple sclerosis"}
    assert said("Tuberous sclerosis", reader=Reader(own)) == said("Multiple sclerosis") == set()


def test_a_file_replaces_the_vocabulary(tmp_path):
    own = vocabulary_of(tmp_path, "version: 1\nfinding:\n  drusen:\ncues:\n  negation: [no]")
    assert said("CT of a cyst with no drusen", reader=Reader(own)) == {"-drusen"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("finding: {a: b}", "version: 1"),
        ("version: 2\nextends: default", "its version is 2"),
        ("version: 1", "no values"),
        ("- a", "not a mapping"),
        ("version: 1\nfindings: {a: b}", "Did you mean 'finding'"),
        ("version: 1\nfinding: {a: {term: b}}", "Did you mean 'terms'"),
        ("version: 1\nfinding: {a: {is: cyst}}", "'cyst', which is no finding"),
        ("version: 1\nfinding: {a: {is: b}, b: {is: a}}", "kind of itself"),
        ("version: 1\nfinding: {a: '* b'}", "does not start with a word"),
        ("version: 1\nfinding: {a: {vague: perhaps}}", "true or false"),
        ("version: [", "not valid YAML"),
        ("version: 1\nfinding: {a: b}\nfinding: {c: d}", "line 3 repeats 'finding'"),
        (f"version: 1\nfinding: {{a: {'b|c ' * 40}}}", "over 1,000 phrases"),
        pytest.param("#" * 2**21, "over 1 MiB", id="large"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(MedcapError, match=rf"words\.yaml.*{message}"):
        vocabulary_of(tmp_path, text)
