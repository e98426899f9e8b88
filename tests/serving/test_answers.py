"""What the API says, against the predict command, and what it must never say or keep."""

import base64
import csv
import io
import json
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import medcap
from medcap import api
from medcap.inference.model import Model
from medcap.serving.models import load_models
from tests.data.scans import nifti, write_slice
from tests.quick import DATA, metrics, rows
from tests.serving.rig import (
    HOSTILE,
    SECRETS,
    as_public,
    client_of,
    identity,
    in_thread,
    manual_commands,
    results,
    send,
    served,
    voxels,
    write_study,
    zipped,
)

RELEASED = Path(__file__).parents[1] / "e2e/released"


def labels(answer):
    return ";".join(concept["label"] for concept in answer["concepts"])


@pytest.mark.parametrize(
    ("source", "asked", "per"),
    [
        ("picture.png", {}, "file"),
        ("scan.dcm", {}, "file"),
        ("volume.nii.gz", {}, "file"),
        ("studies.zip", {}, "study"),
        *(("studies.zip", {"per": per}, per) for per in ("series", "folder", "file")),
    ],
)
def test_answers_and_confidences_are_the_predict_commands(
    server, folder, predicted, tmp_path, source, asked, per
):
    nifti(voxels(7)).to_filename(folder / "volume.nii.gz")
    tagged = predicted("RUN", source, f"per={per}", f"confidences={tmp_path}/rated.csv")
    captioned, rated = predicted("OTHER", source, f"per={per}"), rows(tmp_path / "rated.csv")
    found = results(server.client, folder / source, **asked)
    for result, tags, caption in zip(found, tagged, captioned, strict=True):
        tagger, captioner = result["answers"]
        (size,) = tagger["choices"]
        assert (labels(tagger), size["value"]) == (tags["CUIs"].removeprefix("'"), tags["size"])
        assert captioner["caption"] == caption["Caption"] and result["per"] == per
        given = {own["label"]: own["confidence"] for own in tagger["concepts"] + tagger["runners_up"]}
        given |= {f"size: {value}": share for value, share in size["confidences"].items()}
        expected = {
            list(r.values())[1].removeprefix("'"): float(r["Confidence"])
            for r in rated
            if r["ID"] == tags["ID"]
        }
        assert given == pytest.approx(expected, abs=2e-3)
        assert tagger["explanation"] is None


def test_a_zips_records_are_named_by_where_they_lie(server, folder, tmp_path):
    def ids(*files, **options):
        return [own["id"] for own in results(server.client, *files, **options)]

    studies = results(server.client, folder / "studies.zip")
    assert [(own["id"], own["source"]) for own in studies] == [
        ("studies.zip: case30", "case30"),
        ("studies.zip: case31", "case31"),
    ]
    assert [answer["images"] for answer in studies[0]["answers"]] == [3, 6]
    assert ids(folder / "studies.zip", per="series")[:2] == [
        "studies.zip: case30/axial",
        "studies.zip: case30/scout.dcm",
    ]
    picture = (folder / "picture.png").read_bytes()
    found = results(server.client, ("a.zip", zipped({"p10/x.png": picture, "p9/x.png": b"no"})))
    assert [(own["id"], bool(own["error"])) for own in found] == [
        ("a.zip: p9/x.png", True),
        ("a.zip: p10/x.png", False),
    ]
    mingled = {
        f"export/IM{number}": write_slice(
            tmp_path / "s", voxels(case)[..., number], **identity(case)
        ).read_bytes()
        for number, case in enumerate((2, 1, 2, 1, 1))
    }
    assert ids(("b.zip", zipped(mingled))) == ["b.zip: export/IM0 and 1 more", "b.zip: export/IM1 and 2 more"]
    assert ids(('a"b.png', picture), ('a"b.jpg', picture)) == ['a"b', 'a"b #2']


def test_the_table_keeps_text_as_text_and_lists_flags(server, folder):
    Image.new("L", (9, 9)).save(blank := io.BytesIO(), "PNG")
    body = send(server.client, (f"../../{HOSTILE}.png", blank.getvalue()), folder / "damaged.dcm").json()
    first, second = csv.DictReader([body["csv_header"], *(own["csv_row"] for own in body["results"])])
    assert (first["ID"], first["File"]) == (f"'{HOSTILE}", f"'{HOSTILE}.png")
    assert first["RUN: Flag"].startswith("blank picture") and "Chest" in first["RUN: Names"]
    assert second["RUN: CUIs"] == "" and "it is cut short" in second["Error"]


def test_the_picture_is_the_encoders_crop_and_the_maps_cover_it(folder, tmp_path):
    sizes = ("encoder=tiny", "encoder.image_size=32", "encoder.resize=40")
    model = api.train("model=tagger", *DATA, *sizes, "trainer.max_epochs=1", f"out={tmp_path}/run").model
    with in_thread({"run": model}) as client:
        shown = results(client, folder / "picture.png", explain=True)[0]["answers"][0]["explanation"]
    picture = Image.open(io.BytesIO(base64.b64decode(shown["picture"].partition(",")[2])))
    expected = Image.open(folder / "picture.png").resize((40, 40), Image.Resampling.BICUBIC)
    assert np.array_equal(picture, expected.crop((4, 4, 36, 36)))
    (found,) = model.predict(folder / "picture.png", explain=True)
    assert found.evidence
    for own, evidence in zip(shown["maps"], found.evidence, strict=True):
        assert own["at"] == evidence.token and own["box"] == [0, 0, 1, 1]
        levels = np.frombuffer(base64.b64decode(own["levels"]), "u1").reshape(-1, own["columns"])
        assert levels / 255 == pytest.approx(evidence.heatmap / evidence.heatmap.max(), abs=0.003)


def test_runs_of_any_form_get_plain_names_and_similar_cases_no_ids(cli, folder, tmp_path):
    cli("export", f"run={folder}/near", f"out={tmp_path}/shared", "cases=true")
    cli("train", "model=prior", *DATA, f"out={tmp_path}/prior")
    runs = [folder / "near", folder / "near/checkpoints/best.ckpt", tmp_path / "shared", tmp_path / "prior"]
    with in_thread(
        {name: as_public(own) for name, own in load_models(runs, trust=False, device="cpu").items()}
    ) as client:
        response, info = send(client, folder / "picture.png", explain=True), client.get("/info")
    answers = response.json()["results"][0]["answers"]
    assert [own["run"] for own in answers] == ["near", "near (2)", "shared", "prior"]
    assert [run["sees_image"] for run in info.json()["runs"]] == [True, True, True, False]
    neighbours = medcap.load(runs[0]).predict(folder / "picture.png", explain=True)[0].neighbours
    assert neighbours[0].id.startswith("TRAINEE")
    for answer in answers[:3]:
        similar = [(own["similarity"], labels(own)) for own in answer["explanation"]["similar"]]
        assert similar == [(pytest.approx(own.similarity), ";".join(own.answer)) for own in neighbours]
    assert "TRAINEE" not in response.text and str(folder.parent) not in response.text + info.text


def test_no_identity_path_or_upload_is_shown_logged_or_kept(server, folder, tmp_path):
    scan, name = (folder / "scan.dcm").read_bytes(), "case5/slice.dcm"
    missed = write_slice(tmp_path / "w", voxels(2)[..., 0], WindowCenter=9000, WindowWidth=5, **identity(2))
    bad_crc = zipped({name: scan}, zipfile.ZIP_STORED).replace(b"Don", b"Dan")
    uploads = {
        "crc.zip": (bad_crc, "it is damaged or cut short."),
        "short.zip": (zipped({name: scan[:-100]}), "Cannot read case5/slice.dcm: it is cut short"),
        "syntax.dcm": (scan.replace(b"1.2.840.10008.1.2\0", b"1.2.826.99.1234567"), "Cannot read this file"),
        "nested.zip": (zipped({"inner.zip": b"", "inner.txt": b""}), "Cannot read this file"),
        "half.zip": (bad_crc[:200], "not a whole zip"),
        "bzip.zip": (zipped({name: scan}, zipfile.ZIP_BZIP2), "unusual compression"),
        "empty.png": (b"", "the file is empty"),
        "window.zip": (zipped({name: missed.read_bytes()}), ""),
    }
    files = [(name, content) for name, (content, _) in uploads.items()]
    response = send(server.client, *files, folder / "studies.zip", explain=True)
    found = response.json()["results"]
    for result, (_, error) in zip(found, uploads.values(), strict=False):
        assert error in (result["error"] or "") and bool(error) != bool(result["answers"])
    assert "DICOM fallback: the window misses the pixel values" in found[7]["answers"][1]["flags"]
    said = response.text + send(server.client, folder / "studies.zip", per="file").text
    said += send(server.client, folder / "studies.zip", per="folder").text + server.log.read_text()
    said += server.client.get("/info").text
    assert [secret for secret in (*SECRETS, str(folder.parent)) if secret in said] == []
    assert "case5" in said and "case" not in server.log.read_text()  # A zip's names go to its sender alone.
    assert [path for path in server.tmp.rglob("*") if path.is_file() or "upload" in path.name] == []
    held = [str(link.resolve()) for link in Path(f"/proc/{server.pid}/fd").glob("*")]
    assert [path for path in held if str(server.tmp) in path] == []


def test_a_fault_in_a_model_is_reported_without_its_message(folder, near, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise RuntimeError(SECRETS[0])

    monkeypatch.setattr(Model, "stream", fail)
    with in_thread(near) as client:
        (result,) = results(client, folder / "scan.dcm")
    assert "The server failed on this file (RuntimeError)" in result["error"] and "in fail" in caplog.text
    assert SECRETS[0] not in result["error"] + caplog.text


def test_twenty_clients_each_get_their_own_answer_or_busy(server, folder):
    pictures = [folder / f"pictures/TRAINEE{case}.png" for case in range(20)]
    expected = [own.choice_confidences["size"] for own in medcap.load(folder / "RUN").predict(pictures)]
    token = server.client.headers["Authorization"].removeprefix("Bearer ")
    clients = [client_of(server.address, token) for _ in pictures]

    def ask(client, picture):
        with client:
            return send(client, ("same name.png", picture.read_bytes()))

    with ThreadPoolExecutor(20) as pool:
        responses = list(pool.map(ask, clients, pictures))
    for own, response in enumerate(responses):
        if response.status_code == 503:
            assert "busy" in response.json()["detail"]
            continue
        given = response.json()["results"][0]["answers"][0]["choices"][0]["confidences"]
        distances = [sum(abs(given[value] - other[value]) for value in given) for other in expected]
        assert np.argmin(distances) == own and given == pytest.approx(expected[own], abs=2e-3)
    assert sum(response.status_code == 200 for response in responses) >= 8


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_manuals_request(server, folder, predicted):
    line = manual_commands("Start it")[1].replace("http://127.0.0.1:7860", f"--noproxy '*' {server.address}")
    line = line.replace("Bearer TOKEN", server.client.headers["Authorization"])
    (result,) = json.loads(subprocess.check_output(line, shell=True, cwd=folder))["results"]
    (expected,) = predicted("OTHER", "scan.dcm")
    assert (result["id"], result["answers"][1]["caption"]) == (expected["ID"], expected["Caption"])


def test_openapi_describes_the_real_response(server, folder):
    described = server.client.get("/openapi.json").json()
    post, schemas = described["paths"]["/predict"]["post"], described["components"]["schemas"]
    assert post["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].endswith("/Results")
    assert "multipart/form-data" in post["requestBody"]["content"] and "503" in post["responses"]
    (result,) = results(server.client, folder / "scan.dcm")
    assert result.keys() == schemas["Result"]["properties"].keys()
    assert result["answers"][0].keys() == schemas["RunAnswer"]["properties"].keys()
    assert [server.client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_what_a_zip_leaves_out_is_named_to_its_sender_alone(server, folder):
    study = {"Sancho/IM1": (folder / "scan.dcm").read_bytes()}
    usual = {"DICOMDIR": b"", ".DS_Store": b"", "__MACOSX/._a.zip": b""}
    lost = {"Sancho/IM2": b"", "Sancho.heic": b"ftyp", "Z.ZIP": zipped(study)}
    response = send(server.client, ("a.zip", zipped(study | usual)), ("b.zip", zipped(study | usual | lost)))
    whole, partial, inner = response.json()["results"]
    note = "Left out 2 file(s) with no image that medcap reads: Sancho.heic, Sancho/IM2."
    assert "it is a zip among the images" in inner["error"]
    assert (whole["note"], partial["note"]) == (None, note) and partial["answers"]
    assert next(csv.DictReader([response.json()["csv_header"], partial["csv_row"]]))["Note"] == note
    assert "Sancho" not in server.log.read_text()


def test_runs_are_named_as_given_and_namesakes_told_apart(tmp_path, caplog):
    for name in ("a/run", "b/run"):
        shutil.copytree(RELEASED / "export1", tmp_path / name)
    (tmp_path / "current").symlink_to(tmp_path / "a/run")
    runs = [tmp_path / name for name in ("a/run", "current", "b/run/model.safetensors")]
    with caplog.at_level("INFO", "medcap"):
        assert list(load_models(runs, trust=False, device="cpu")) == ["run", "current", "run (2)"]
    assert f"{runs[2]} is shown as 'run (2)'" in caplog.text and "'current'" not in caplog.text


def test_a_searchs_warnings_name_the_commands_that_take_their_option(caplog):
    load_models([RELEASED / "format1/transformer"], trust=False, device="cpu", captions=True)
    (said,) = (line for line in caplog.messages if "search." in line)
    assert "Give predict or evaluate search.no_repeat_ngram=0" in said


def test_a_study_of_two_patients_gets_no_answer_and_spoils_no_other(server, tmp_path):
    for case in (1, 2):
        fields = identity(case) | {"StudyInstanceUID": "1.2.826.99.1"}
        write_slice(tmp_path / "all/mixed" / f"{case}.dcm", voxels(case)[..., 0], **fields)
    write_study(tmp_path / "all", 3)
    whole, mixed = results(server.client, Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "all")))
    assert (
        mixed["source"] == "mixed" and "has images of 2 patients" in mixed["error"] and not mixed["answers"]
    )
    assert whole["answers"] and not any(secret in mixed["error"] for secret in SECRETS)


def test_a_runs_scores_are_its_own_and_the_test_splits_come_first(cli, folder, tmp_path):
    run = shutil.copytree(folder / "OTHER", tmp_path / "run")
    (before,) = served(run).scores.scores
    assert (before.value, before.measured_on) == (metrics(run)["rouge1"], "8 validation images")
    cli("evaluate", f"run={run}", "split=test")
    (after,) = served(run).scores.scores
    tested = metrics(run / "evaluations/test", "test")
    assert (after.value, after.blind) == (tested["rouge1"], tested["rouge1_baseline"])
    assert after.measured_on == "8 test images"
    shutil.copy(folder / "near/checkpoints/best.ckpt", run / "checkpoints")
    assert served(run).scores is None and served(RELEASED / "export1").scores is None
