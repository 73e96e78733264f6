"""The docs say what the code does."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml
from support import ROOT, config_for, shell, trial_for

from lockstep.config.model import DenseConfig
from lockstep.config.schema import FileDataset, flatten
from lockstep.core.layer_records import read_layers
from lockstep.errors import BadInput
from lockstep_spec import Network, Shape
from lockstep_spec.layers import LAYER_TYPES
from tools.write_docs import pages

NETWORKS = (ROOT / "docs/networks.md").read_text(encoding="utf-8")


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
                plain = [re.sub(r"[^\w -]", "", each.lower()) for each in headings]  # as on GitHub
                assert anchor in [each.replace(" ", "-") for each in plain], link


@pytest.mark.parametrize("optimizer", ["momentum", "adamw", "rmsprop"])
def test_every_key_is_in_the_manual(optimizer):
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    keys = flatten(config_for(f"optimizer={optimizer}").model_dump(exclude={"impl", "dataset"}))
    assert [key for key in keys if f"`{key}`" not in page and not key.endswith(".name")] == []


@pytest.mark.parametrize("model", ["cnn", "resnet", "lstm", "gru", "transformer"])
def test_every_key_of_a_model_is_in_its_page_with_its_default(model):
    [row] = re.findall(rf"^\| [`a-z, ]*`{model}`[`a-z, ]* \| (?:images|text) .*", NETWORKS, re.M)
    own = config_for(f"model={model}").model.model_dump(exclude=set(DenseConfig.model_fields))
    assert own
    assert [key for key in own if f"`model.{key}={own[key]}`".replace(" ", "") not in row] == []


def test_every_layer_is_in_the_manual():
    table = NETWORKS[NETWORKS.index("| `type` |") :]
    first_cells = "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE))
    assert [name for name in LAYER_TYPES if f"`{name}`" not in first_cells] == []


def test_the_list_of_layers_and_the_error_are_as_the_docs_show():
    [preset] = re.findall(r"```yaml\n(.*?)```", NETWORKS, re.DOTALL)
    layers = read_layers(yaml.safe_load(preset)["model"]["layers"], "model.layers")
    assert Network(Shape("image", (8, 8, 1)), layers, "mse").tree[-1].output.axes == (128,)
    [(line, message)] = re.findall(r"^\$ python run.py (.*)\nerror: (.*)", NETWORKS, re.MULTILINE)
    with pytest.raises(BadInput, match=re.escape(message)):
        trial_for(line.replace('"', ""))


def test_every_key_of_a_file_is_in_its_page():
    page = (ROOT / "docs/tables.md").read_text(encoding="utf-8")
    assert [key for key in FileDataset.model_fields if f"`dataset.{key}`" not in page] == ["source"]


@pytest.mark.long
def test_the_notebook_example_runs(tmp_path):
    page = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"probability_2" in done.stdout


@pytest.mark.long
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
    names = re.findall(
        r"^\| (?:Hydra|MLflow|Keras|XLA|PyTorch|JAX|Flax) .*\| `(\w+)`", page, re.MULTILINE
    )
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("tests/*/*.py"))
    assert names
    assert [name for name in names if f"def {name}(" not in source] == []


@pytest.mark.long
def test_adding_an_activation_and_a_layer_as_the_docs_do(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    entries = re.findall(r"^\| `(\w+_impl/activations.py)` \| `(.*)` \|$", page, re.MULTILINE)
    additions = [(file, f"ACTIVATIONS |= {{{entry}}}\n") for file, entry in entries]
    additions += re.findall(r"```python\n# (\w+/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(additions) == 4 + 6
    for package in ("lockstep_spec", "scratch_impl", "keras_impl", "torch_impl", "jax_impl"):
        shutil.copytree(ROOT / package, tmp_path / package)
    for file, code in additions:
        with (tmp_path / file).open("a") as source:
            source.write(code)
    shutil.copy(ROOT / "run.py", tmp_path)  # beside it, the copies come first
    [layers] = re.findall(r'python run.py "impl=.all,jax." "(model.layers=.*)"', page)
    line = ("impl=[all,jax]", layers.replace("relu", "softsign"), "train.epochs=2", "figures=false")
    done = shell(*line, script=tmp_path / "run.py", cwd=tmp_path)
    assert (done.returncode, "\nagree: scratch, keras, torch and jax" in done.stdout) == (0, True)
