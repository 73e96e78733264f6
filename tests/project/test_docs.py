"""The docs say what the code does."""

import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, config_for, shell

from lockstep.config.schema import FileDataset, flatten
from tools.write_docs import pages


def test_generated_parts_are_current():
    stale = [page.name for page, text in pages().items() if page.read_text("utf-8") != text]
    assert not stale, "run `make docs`"


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text(encoding="utf-8")
        for link in re.findall(r"(?:\]\(|src=\")(?!http)([\w./#-]+)[)\"]", text):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), (page.name, link)
            if anchor and target.suffix == ".md":
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [each.lower().replace(" ", "-") for each in headings], link


@pytest.mark.parametrize("optimizer", ["momentum", "adamw", "rmsprop"])
def test_every_key_is_in_the_manual(optimizer):
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    keys = flatten(config_for(f"optimizer={optimizer}").model_dump(exclude={"impl", "dataset"}))
    assert [key for key in keys if f"`{key}`" not in page and not key.endswith(".name")] == []


def test_every_key_of_a_file_is_in_its_page():
    page = (ROOT / "docs/tables.md").read_text(encoding="utf-8")
    assert [key for key in FileDataset.model_fields if f"`dataset.{key}`" not in page] == ["source"]


@pytest.mark.slow
def test_the_notebook_example_runs(tmp_path):
    page = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"probability_2" in done.stdout


@pytest.mark.slow
def test_the_tutorials_bug_gets_the_verdict_that_it_shows(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    [(correct, buggy)] = re.findall(r"```diff\n-(.*)\n\+(.*)\n```", page)
    layers = shutil.copytree(ROOT / "scratch_impl", tmp_path / "scratch_impl") / "layers.py"
    layers.write_text(layers.read_text("utf-8").replace(correct, buggy), "utf-8")
    shutil.copy(ROOT / "run.py", tmp_path)  # beside it, the copy comes first
    done = shell("figures=false", script=tmp_path / "run.py", cwd=tmp_path)
    assert done.returncode == 1
    step = page[page.index("## 3.") : page.index("## 4.")]
    shown = re.findall(r"^(?: \w+ +\d.*|disagree: .*)$", step, re.MULTILINE)
    assert len(shown) == 4
    assert [line for line in shown if line not in done.stdout] == []


def test_each_private_part_of_a_library_has_the_test_that_is_listed():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = re.findall(r"^\| (?:Hydra|MLflow|Keras|XLA|PyTorch) .*\| `(\w+)`", page, re.MULTILINE)
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("tests/*/*.py"))
    assert names
    assert [name for name in names if f"def {name}(" not in source] == []


@pytest.mark.slow
def test_adding_an_activation_as_the_docs_do(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    entries = re.findall(r"^\| `(\w+_impl)/activations.py` \| `(.*)` \|$", page, re.MULTILINE)
    assert len(entries) == 3
    for package, entry in entries:
        shutil.copytree(ROOT / package, tmp_path / package)
        with (tmp_path / package / "activations.py").open("a") as file:
            file.write(f"ACTIVATIONS |= {{{entry}}}\n")
    shutil.copy(ROOT / "run.py", tmp_path)  # beside it, the copies come first
    line = ("model.activation=softsign", "train.epochs=2", "figures=false")
    done = shell(*line, script=tmp_path / "run.py", cwd=tmp_path)
    assert (done.returncode, "\nagree: scratch, keras and torch" in done.stdout) == (0, True)
