"""The reports here are made up, and their labels are what their words mean."""

import pytest

from medcap.errors import MedcapError
from medcap.text.claims import Reader, Vocabulary, load_vocabulary
from medcap.text.reports import Labeller, LanguageCheck

NAMES = [
    *("atelectasis", "cardiomegaly", "pleural effusion", "nodule", "mass", "pneumonia", "pneumothorax"),
    *("consolidation", "edema", "emphysema", "fibrosis", "hernia", "fracture", "scoliosis"),
]
LABELLER = Labeller(load_vocabulary(), NAMES)
LANGUAGE = LanguageCheck(Reader())
MARKS = {1: "", 0: "-", -1: "?"}


def said(*sections, labeller=LABELLER):
    labels = labeller.read(sections).labels
    return {MARKS[label.value] + name.replace("pleural ", "") for name, label in labels.items()}


def cases(text):
    """Each line is `report => labels`, and ¶ is a line break."""
    pairs = [line.strip().split("=>") for line in text.strip().splitlines()]
    values = [(report.replace("¶", "\n"), set(labels.split())) for report, labels in pairs]
    return pytest.mark.parametrize(("report", "labels"), values)


@cases("""
    INDICATION: Pneumonia. Old fracture. COMPARISON: CT with a nodule. FINDINGS: Left effusion. => effusion
    CLINICAL HISTORY:¶Known emphysema.¶¶Fell, fracture?¶¶FINDINGS:¶NO PNEUMOTHORAX. => -pneumothorax
    History¶Pneumonia¶Findings¶Cardiomegaly => cardiomegaly
    Indication - pneumonia. Impression - hernia. => hernia
    Comparison: none. The heart is enlarged. Left effusion. => cardiomegaly effusion
    COMPARISON: Film with edema.¶¶There is a hernia.¶¶IMPRESSION: No mass. => hernia -mass
    Findings: Scoliosis. Brief history: Cough. Pneumonia in May. => scoliosis
    Reason for exam: r/o pneumothorax¶Lungs: Atelectasis. => atelectasis
    In comparison with the last film, the effusion is larger. => effusion
    History of pneumonia. Evaluate for pneumothorax. The prior CT showed a nodule. =>
    If there is concern for a fracture, a rib series would help. Scoliosis. => scoliosis
    Recommend CT to exclude a mass. =>
    Fractures may not be visible on this film. =>
""")
def test_a_request_a_history_or_a_comparison_is_no_finding(report, labels):
    assert said(report) == labels


@cases("""
    Unable to exclude pneumonia. => ?pneumonia
    We cannot entirely exclude pneumonia. => ?pneumonia
    This does not allow us to exclude pneumonia. => ?pneumonia
    It is impossible to exclude pneumonia. => ?pneumonia
    It is not possible to rule out a small effusion. => ?effusion
    Pneumonia has not been ruled out. => ?pneumonia
    Pneumonia is difficult to exclude. => ?pneumonia
    A small pneumothorax can't be excluded. => ?pneumothorax
    Superimposed pneumonia is not entirely excluded. => ?pneumonia
    Pneumonia was ruled out. => -pneumonia
    Atelectasis versus pneumonia. => ?atelectasis ?pneumonia
    This may be due to edema. => ?edema
    Findings may be compatible with pneumonia. => ?pneumonia
    Findings are consistent with pneumonia. => pneumonia
    Left base shadowing ?pneumonia => ?pneumonia
    Pneumonia? Cardiomegaly. => ?pneumonia cardiomegaly
    No focal air space opacity in the lungs to suggest pneumonia. => -pneumonia
    No new patchy areas of opacity that look suspicious for pneumonia. => -pneumonia
    No suspicious nodules. => -nodule
    A suspicious nodule. => nodule
""")
def test_doubt(report, labels):
    assert said(report) == labels


@cases("""
    The pneumothorax has resolved. => -pneumothorax
    Left effusion, now resolved. => -effusion
    Effusion resolved. Cardiomegaly. => -effusion cardiomegaly
    Interval resolution of the edema. => -edema
    There is no longer a pneumothorax. => -pneumothorax
    The previously seen nodule is no longer visible. => -nodule
    The effusion has not resolved. => effusion
    Nearly resolved edema. => edema
    Almost complete resolution of the consolidation. => consolidation
    Resolving pneumonia. => pneumonia
    No significant change in the effusion. => effusion
    Removal of the chest tube with a small residual pneumothorax. => pneumothorax
    No focal consolidation, large effusion, edema or suspicious nodule. => -consolidation -effusion -edema -nodule
    Consolidation, effusion or pneumothorax is not seen. => -consolidation -effusion -pneumothorax
    Cardiomegaly, pneumothorax is not seen. => cardiomegaly -pneumothorax
    No pneumothorax, stable cardiomegaly. => -pneumothorax cardiomegaly
    The effusion is stable and the edema has resolved. => effusion -edema
    Removal of the chest tube and new pneumothorax. => pneumothorax
    NO PNEUMOTHORAX¶LEFT EFFUSION => -pneumothorax effusion
    NO PNEUMOTHORAX¶OR PLEURAL¶EFFUSION => -pneumothorax -effusion
    Negative for: pneumothorax, effusion => -pneumothorax -effusion
    No right effusion. Small left effusion. => effusion
""")
def test_denials_and_what_has_resolved(report, labels):
    assert said(report) == labels


@cases("""
    Pneumothorax: no, effusion: yes => -pneumothorax effusion
    Effusion: yes, pneumothorax: no, nodule: no => effusion -pneumothorax -nodule
    Pneumothorax - no, effusion - yes => -pneumothorax effusion
    Pneumothorax - no effusion - yes => -pneumothorax effusion
    Pneumothorax no, effusion yes => -pneumothorax effusion
    pneumothorax: no¶effusion: small¶edema: possible¶mass: n/a => -pneumothorax effusion ?edema
    PNEUMOTHORAX = N¶EFFUSION = Y => -pneumothorax effusion
    Pneumothorax? No. Effusion? Yes. => -pneumothorax effusion
    Pneumothorax present: no; smoker: no, effusion => -pneumothorax effusion
    Pneumothorax (-), effusion (+) => -pneumothorax effusion
    Pleural effusion: No effusion is seen. Pneumothorax:¶None => -effusion -pneumothorax
    Nodule: no calcification. => nodule
    Cardiomegaly - no effusion => cardiomegaly -effusion
    No pneumothorax present. => -pneumothorax
""")
def test_each_answer_belongs_to_the_finding_before_it(report, labels):
    assert said(report) == labels


@cases("""
    The heart size remains mildly enlarged. => cardiomegaly
    Heart: enlarged => cardiomegaly
    The cardiac silhouette is not enlarged. => -cardiomegaly
    The heart may be enlarged. => ?cardiomegaly
    The heart, vessels and mediastinum are within normal limits. => -cardiomegaly
    Heart stable, enlarged pulmonary arteries. =>
    The heart is stable and the aorta is enlarged. =>
    The heart is obscured by a large effusion. => effusion
    Apical scarring. Hyperinflated lungs. COPD. Kyphosis. Soft tissue swelling. =>
    Subcutaneous emphysema. A nodular opacity. Fractured sternotomy wires. A pericardial effusion. =>
    Knee radiograph: large effusion. =>
    Dextrocurvature of the spine. Fibrotic change. Emphysematous lungs. => scoliosis fibrosis emphysema
""")
def test_near_findings_are_kept_apart(report, labels):
    assert said(report) == labels


def test_the_sentence_is_that_of_the_mention_that_decides():
    text = "No right effusion.There is a 2.5 cm\nnodule and a left effusion.\nPossible effusion."
    labels = LABELLER.read([text]).labels
    assert labels["nodule"] == labels["pleural effusion"]
    assert labels["nodule"] == (1, "There is a 2.5 cm nodule and a left effusion.")


def test_an_unknown_name_is_read_as_its_own_words_and_hides_no_other():
    labeller = Labeller(load_vocabulary(), ["hiatal hernia", "Hernia", "appendicitis", "azygos lobe"])
    text = "Hiatal hernias. Colitis. No azygos lobe."
    assert said(text, labeller=labeller) == {"hiatal hernia", "Hernia", "-azygos lobe"}


@pytest.mark.parametrize("names", [["edema", "Oedema"], ["chexpert", "fracture"], ["--"], ["a|b"]])
def test_a_repeated_or_empty_name_is_refused(names):
    with pytest.raises(MedcapError, match=r"twice|plain words"):
        Labeller(load_vocabulary(), names)


@pytest.mark.parametrize(
    ("report", "labels"),
    [
        ("Normal study.", {"No Finding"}),
        ("A pacemaker. No pneumothorax.", {"No Finding", "Support Devices", "-Pneumothorax"}),
        ("Possible consolidation.", {"?Consolidation", "?Lung Opacity"}),
        ("No consolidation. A mass. Pleural thickening.", {"-Consolidation", "Lung Lesion", "Pleural Other"}),
        ("The mediastinum is widened.", {"Enlarged Cardiomediastinum"}),
        ("", set()),
        ("See the CT report.", set()),
        ("Indication: normal check-up.", set()),
    ],
)
def test_the_chexpert_preset(report, labels):
    assert said(report, labeller=Labeller(load_vocabulary(), ["CheXpert"])) == labels


def test_a_stored_vocabulary_without_the_cues_for_reports_reads_as_it_did():
    """A stored model reads its phrases by its own vocabulary, so a rule that this lacks must not act."""
    stored = {"version": 1, "finding": {"cyst": {}, "mass": {}}, "cues": {"negation": ["no"]}}
    claims = Reader(Vocabulary(stored)).read("History: cyst (-). Cyst - no, mass - yes").claims
    assert [claim.label for claim in claims] == ["cyst", "no mass"]


FOREIGN = """
    Kein Pneumothorax.
    Pneumothorax links.
    Herz normal groß. Lunge frei.
    Unauffälliger Befund
    o.B. Kein Erguss
    Pas de pneumothorax.
    Radiographie thoracique normale
    Épanchement pleural
    Sin hallazgos.
    Tórax normal.
    No hay derrame pleural.
    No se observa neumotórax
    Consolidación basal
    Sem alterações.
    Non versamento pleurico.
    Nei limiti della norma
    Geen pneumothorax
    Ingen pneumothorax.
    Bez zmian ogniskowych.
    Pnömotoraks yok.
    Cor dan pulmo normal
    Ei pneumothoraxia.
    Без патологии
    未见异常
    Pneumothorax 없음
    Hakuna dalili za ugonjwa wowote kifuani, pneumothorax hakuna
    The lungs are clear and the heart is normal in size. Kein Pneumothorax.
"""
ENGLISH = """
    Normal.
    NAD
    No PTX.
    Cardiomegaly
    CXR: RLL PNA, ETT OK
    Pneumothorax: no, effusion: yes
    Situs inversus totalis.
    Pectus excavatum
    Spina bifida occulta. Coxa valga.
    Stable XXXX XXXX XXXX XXXX XXXX.
    LA dilated, LV normal
    Dilated LA.
    Sjögren's disease. Signed by Dr. van der Berg.
    A de novo nodule, seen en face.
    Hill-Sachs deformity. Os acromiale.
    Negative.
    Bibasilar subsegmental atelectasis, tortuous calcified aorta, osteopenia.
    Postoperative sternotomy, CABG, tortuous aorta, osteopenia
    Mosaic attenuation
    Azygos fissure, incidental.
    Lesions
"""


@pytest.mark.parametrize("report", FOREIGN.strip().splitlines())
def test_another_language_is_noticed_however_short(report):
    assert LANGUAGE.is_foreign([report])


@pytest.mark.parametrize("report", ENGLISH.strip().splitlines())
def test_terse_english_is_english(report):
    assert not LANGUAGE.is_foreign([report])
