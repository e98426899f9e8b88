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


@cases("""
    COMPARISON: None.¶LUNGS AND AIRWAYS: 8 mm nodule.¶PLEURA: No effusion. => nodule -effusion
    TECHNIQUE: CT abdomen.¶LIVER: 3 cm mass.¶KIDNEYS: Cyst.¶BONES: No fracture. => mass -fracture
    Technique: CT. Liver: mass. Bones: No fracture. => mass -fracture
    Comparison: none¶Other: hernia¶Impression: No mass. => hernia -mass
    Indication: cough, question: pneumonia¶Impression: Hernia. => hernia
    Indication: cough¶Reason for exam today: pneumonia¶Working diagnosis: mass¶Liver: nodule => nodule
    HISTORY: Cough.¶Oncology: lung mass¶FINDINGS: Hernia. => hernia
    COMPARISON:¶CT liver: nodule¶IMPRESSION: Hernia. => hernia
""")
def test_any_heading_but_a_field_of_the_request_ends_a_skipped_section(report, labels):
    assert said(report) == labels


@cases("""
    Negative for:¶- pneumothorax¶- pleural effusion¶Cardiomegaly. => -pneumothorax -effusion cardiomegaly
    There is no:¶* pneumothorax¶* effusion¶¶* Hernia => -pneumothorax -effusion hernia
    No evidence of:¶1. Pneumothorax¶2. Large effusion¶IMPRESSION:¶1. Hernia => -pneumothorax -effusion hernia
    No evidence of: 1. Pneumothorax 2. Effusion. Hernia. => -pneumothorax -effusion hernia
    - No evidence of:¶  - mass¶  - nodule¶- Hernia => -mass -nodule hernia
    Negative for:¶Mass¶Nodule¶Positive for:¶Hernia => -mass -nodule hernia
    Negative for:<ul><li>mass</li><li>nodule</li></ul><p>Hernia</p> => -mass -nodule hernia
    Pertinent negatives: pneumothorax, effusion. => -pneumothorax -effusion
    Differential:¶- pneumonia¶- atelectasis => ?pneumonia ?atelectasis
    Pneumothorax: no¶- effusion => -pneumothorax effusion
    Mass: not seen¶- effusion => -mass effusion
    Lungs clear w/o consolidation or effusion. Neg for mass. => -consolidation -effusion -mass
    CT w/o contrast, large mass. => mass
    [ ] Pneumothorax [x] Pleural effusion [ ] Consolidation => -pneumothorax effusion -consolidation
    Pneumothorax [ ] Effusion [X] => -pneumothorax effusion
    ☐ No pneumothorax¶☑ Hernia¶☐ Mass => hernia -mass
    Mass: [ ] yes [x] no¶Hernia: [x] yes [ ] no¶Nodule: [ ] yes [ ] no => -mass hernia
    A mass [] => mass
    Nil consolidation. ?Small left effusion. Hernia. => -consolidation ?effusion hernia
    Pneumonia? Small effusion. => ?pneumonia effusion
    Mother had a lung mass and a fracture. Hernia. => hernia
    Father died of emphysema but there is a nodule. => nodule
""")
def test_lists_shorthand_boxes_and_relatives(report, labels):
    assert said(report) == labels


@cases("""
    <p>No pneumothorax</p><p>Large pleural effusion</p> => -pneumothorax effusion
    No pneumothorax<br/>large effusion => -pneumothorax effusion
    No pneumothorax\\.br\\Large effusion => -pneumothorax effusion
    No <b>pneumothorax</b> or <b>Effusion</b> => -pneumothorax -effusion
    No pneumothorax  Large left pleural effusion => -pneumothorax effusion
    No pneumothorax is seen  Large effusion => -pneumothorax effusion
    No  Pneumothorax or  Pleural  Effusion => -pneumothorax -effusion
    No mass, moderate cardiomegaly and small pleural effusion are present. => -mass cardiomegaly effusion
    There is no mass, cardiomegaly is present. => -mass cardiomegaly
    No mass, large effusion or pneumothorax is present. => -mass -effusion -pneumothorax
    No mass, effusion and pneumothorax are seen. => -mass -effusion -pneumothorax
""")
def test_a_denial_ends_with_its_line_or_clause(report, labels):
    assert said(report) == labels


@pytest.mark.parametrize(
    ("report", "labels"),
    [
        ("Bone marrow edema. Vasogenic edema. Bowel wall edema.", set()),
        ("Chest radiograph. Edema of the chest wall. A thyroid nodule. Breast mass.", set()),
        ("MRI knee. Edema. A mass.", set()),
        ("Chest radiograph. Mild edema.", {"Edema"}),
        ("CT chest.\nLIVER: Fatty. A 3 cm mass.\nLUNGS: No nodule.", {"-Lung Lesion"}),
        ("A liver mass. A mass in the left lung.", {"Lung Lesion"}),
        ("CT abdomen. Atelectasis. Pulmonary edema.", {"Atelectasis", "Lung Opacity", "Edema"}),
        ("Chest film. A nodule over the left breast.", {"Lung Lesion"}),
        ("Chest and abdomen: mild edema.", {"Edema"}),
        ("Opacity in the maxillary sinus.", set()),
    ],
)
def test_chexperts_observations_of_the_lungs_count_only_there(report, labels):
    assert said(report, labeller=Labeller(load_vocabulary(), ["chexpert"])) == labels


def test_an_edema_that_is_asked_for_by_name_counts_anywhere():
    assert said("MRI brain. Vasogenic edema.") == {"edema"}


def test_a_vocabulary_without_the_cues_for_layout_and_sites_reads_as_it_did():
    stored = load_vocabulary().to_dict()
    for kind in ("line_tag", "tick", "negation_list", "degree", "skipped_word", "outside_lungs"):
        del stored["cues"][kind]
    labeller = Labeller(Vocabulary(stored), ["chexpert"])
    for report, labels in {
        "No pneumothorax<br>Fracture": {"-Pneumothorax", "-Fracture", "No Finding"},
        "No pneumothorax, severe fracture": {"-Pneumothorax", "-Fracture", "No Finding"},
        "[ ] Fracture. Marrow edema. There is no:\n- mass": {"Fracture", "Edema", "Lung Lesion"},
    }.items():
        assert said(report, labeller=labeller) == labels
