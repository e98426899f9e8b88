"""Which files get one answer together, and under which id."""

from pathlib import Path

import pydicom
import pytest

from medcap.contracts import ImageRef, Record
from medcap.data.grouping import Grouping, folder_height
from medcap.data.series import Sampler
from medcap.errors import MedcapError
from tests.data.scans import body, nifti, write_series

EXPORT = Path(pydicom.__file__).parent / "data" / "test_files" / "dicomdirtests"


def groups(*roots, per, **options):
    records = Grouping(per, **options).records(roots, Sampler(None, None))
    return {name: sorted(Path(image.path).stem for image in images) for name, images in records.items()}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / f"{name}.png").touch()
    return root


@pytest.mark.parametrize(("per", "keyword"), [("study", "StudyInstanceUID"), ("series", "SeriesInstanceUID")])
def test_a_real_export_with_a_dicomdir_is_grouped_as_pydicom_groups_it(per, keyword):
    from pydicom.fileset import FileSet

    expected = {}
    for index in (EXPORT / "DICOMDIR", EXPORT / "TINY_ALPHA" / "DICOMDIR"):
        for instance in FileSet(pydicom.dcmread(index)):
            expected.setdefault(getattr(instance, keyword), []).append(Path(instance.path).stem)
    assert groups(EXPORT, per=per) == {uid: sorted(names) for uid, names in expected.items()}


def test_strays_and_volumes_get_their_own_answers(tmp_path, caplog):
    write_series(tmp_path / "scan", body(shape=(4, 4, 2)))
    nifti(body()).to_filename(tmp_path / "head.nii.gz")
    touch(tmp_path, "logo", "pictures/a")
    assert groups(tmp_path, per="study") == {
        "1.1": ["IM0", "IM1"],
        "a": ["a"],
        "head": ["head.nii"],
        "logo": ["logo"],
    }
    assert "2 file(s) have no StudyInstanceUID" in caplog.text
    assert groups(tmp_path / "pictures", per="series") == {"a": ["a"]}  # A lone file gets its answer.
    touch(tmp_path, "pictures/b")
    with pytest.raises(MedcapError, match="Use per=folder"):
        groups(tmp_path / "pictures", per="series")


def test_a_field_names_only_the_studies_that_it_tells_apart(tmp_path, caplog):
    for study, accession in enumerate(["A7", "twice", "twice", ""]):
        write_series(
            tmp_path / str(study),
            body(shape=(4, 4, 2)),
            StudyInstanceUID=f"1.{study}",
            AccessionNumber=accession,
        )
    assert list(groups(tmp_path, per="study", id_field="accession number")) == ["1.1", "1.2", "1.3", "A7"]
    assert "empty or repeated for 3" in caplog.text


def test_folders(tmp_path):
    root = touch(tmp_path / "all", "p1/s1/a", "p1/s1/more/b", "p1/s1 x/c", "p2/s1/d", "p2/s2/e", "logo")
    own = {"p1/s1": ["a", "b"], "s1 x": ["c"], "p2/s1": ["d"], "s2": ["e"], "logo": ["logo"]}
    assert groups(root, per="folder") == groups(root, per="folder", depth=2) == own
    patients = {"p1": ["a", "b", "c"], "p2": ["d", "e"]}
    assert (
        groups(root, per="folder", height=2)
        == groups(root, per="folder", depth=1)
        == patients | {"logo": ["logo"]}
    )
    assert groups(root / "p1", root / "p2", per="folder", depth=0) == patients
    assert groups(root / "p2", per="folder", height=2) == {"p2": ["d", "e"]}
    assert groups(root, per="folder", depth=0) == {"all": [*"abcde", "logo"]}


def test_the_height_of_training_folders():
    paths = {"p1": "/p1/x/p1/s/a.png", "site/p2": "/site/p2/s/a.png", "p3": "/p3/a.png"}
    assert folder_height(Record(name, (ImageRef(path),)) for name, path in paths.items()) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"per": "studies"},
        {"per": "study", "depth": 1},
        {"per": "file", "id_field": "StudyID"},
        {"per": "study", "id_field": "x"},
    ],
)
def test_options_that_cannot_take_effect(options):
    with pytest.raises(MedcapError, match=f"{list(options)[-1]}="):
        Grouping(**options)
