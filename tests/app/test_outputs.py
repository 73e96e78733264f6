"""No command replaces a file that Lockstep did not write."""

import json
import os
import shutil
from pathlib import Path

import pytest

from lockstep.app.cli.main import main

USER_TEXT = "the user's own"
PREDICT = "predict latest new.csv --out"


@pytest.fixture(autouse=True)
def project(released, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "lockstep.reporting.page.render_report", lambda selection, rankings: "A page."
    )
    for file in tmp_path.glob("results/commands/*/jobs/*.json"):  # so that there are means
        record = json.loads(file.read_text())
        file.write_text(json.dumps(record | {"overrides": [f"seed={int(file.stem)}"]}))


@pytest.fixture
def refused(capsys):
    """Return a function that asserts status 2 and no changed file, and returns the message."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def run(line):
        before = files()
        assert main(line.split()) == 2
        assert files() == before
        return capsys.readouterr().err

    return run


def succeeds(line):
    assert main(line.split()) == 0


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{PREDICT} a.csv", "a.csv"),
        (f"{PREDICT} a.parquet", "a.parquet"),
        ("report --out a.html", "a.html"),
        ("report --out a.html --csv", "a.csv"),
        ("report --out a.html --csv", "a.means.csv"),
        ("report --csv b.csv", "b.csv"),
        ("report --csv b.csv", "b.means.csv"),
    ],
)
def test_a_file_is_replaced_only_while_it_is_locksteps_own(line, name, refused):
    file = Path(name)
    file.write_text(USER_TEXT)
    assert f"{name} exists, and Lockstep has no record of writing it" in refused(line)
    succeeds(f"{line} --force")
    assert file.read_bytes() != USER_TEXT.encode()
    succeeds(line)
    file.write_bytes(file.read_bytes() + b"\n")
    assert "has changed since Lockstep wrote it" in refused(line)


def test_an_output_is_known_from_another_results_folder_but_a_copy_is_the_users(refused):
    shutil.copytree("results", "other")
    succeeds(f"{PREDICT} a.csv")
    succeeds("predict best new.csv --out a.csv --results other")
    succeeds("report --csv a.csv")
    shutil.copy("a.csv", "kept.csv")
    refused("report --csv kept.csv")


def test_an_output_is_known_without_a_state_folder(monkeypatch, tmp_path):
    for variable in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "new.csv"))  # no folder can be made in a file
    succeeds(f"{PREDICT} a.csv")
    succeeds(f"{PREDICT} a.csv")
    shutil.rmtree("results/.outputs")
    Path("results/.outputs").touch()
    succeeds(f"{PREDICT} b.csv")


@pytest.mark.parametrize("line", [f"{PREDICT} link.csv", "report --csv link.csv"])
@pytest.mark.parametrize("target", ["word.csv", "nowhere.csv"])
def test_a_link_is_the_users_and_is_never_written_through(line, target, refused):
    word = Path("word.csv").read_bytes()
    Path("link.csv").symlink_to(target)
    assert "is a link" in refused(line)
    succeeds(f"{line} --force")
    assert not Path("link.csv").is_symlink()
    assert (Path("word.csv").read_bytes(), Path("nowhere.csv").exists()) == (word, False)


@pytest.mark.parametrize("command", [PREDICT, "report --csv"])
def test_force_never_replaces_a_training_file_or_a_folder(command, refused, tmp_path):
    Path("link.csv").symlink_to("train.csv")
    for name in ("train.csv", "link.csv"):  # the project has moved since it was trained
        assert "is a training file" in refused(f"{command} {name} --force")

    for file in Path("results").rglob("*.json"):
        file.write_text(file.read_text().replace("/project", tmp_path.as_posix()))
    Path("train.csv").write_text("It has been edited since.")
    os.link("train.csv", "hard.csv")
    for name in ("train.csv", "hard.csv"):
        assert "is a training file" in refused(f"{command} {name} --force")

    Path("folder.csv").mkdir()
    assert "is a folder" in refused(f"{command} folder.csv --force")


def test_a_file_that_is_saved_while_predict_runs_is_kept(monkeypatch):
    def write(draft, *_):
        draft.write_text("Predictions.")
        Path("a.csv").write_text(USER_TEXT)

    monkeypatch.setattr("lockstep.app.pipeline.predicting.write_predictions", write)
    assert main(f"{PREDICT} a.csv".split()) == 2
    assert Path("a.csv").read_text() == USER_TEXT


def test_the_default_report_is_always_replaced():
    [folder] = Path("results/commands").iterdir()
    files = [folder / f"report{suffix}" for suffix in (".html", ".csv", ".means.csv")]
    for file in files:
        file.write_text("An earlier report.")
    succeeds("report --csv")
    assert "An earlier report." not in {file.read_text() for file in files}


@pytest.mark.parametrize(
    ("out", "link"),
    [("a", "a"), ("a.pt", "a.pt"), ("a.pt", "a.pt.json"), ("a.pt --inputs new.csv", "a.pt.npy")],
)
def test_export_keeps_a_broken_link(out, link, refused):
    Path(link).symlink_to("nowhere")
    assert f"{link} exists" in refused(f"export latest --out {out}")


@pytest.mark.parametrize("name", ["lockstep.json", "mlflow.db", "mlflow.lock", "mlflow.creating"])
def test_training_keeps_the_files_of_a_folder_that_is_not_locksteps(name, refused):
    Path(name).write_text('{"format": 1, "owner": "the user"}')
    assert name in refused("impl=scratch train.epochs=1 results=.")
