"""Lockstep, installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def wheel(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "runs", "artifacts", "build", "*.egg-info", "__pycache__"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "wheel", *offline, "--wheel-dir", tmp_path, source)
    shutil.rmtree(source)
    return next(tmp_path.glob("nn_lockstep-*.whl"))


def new_environment(folder, *options):
    run(sys.executable, "-m", "venv", *options, folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def install_without_dependencies(wheel, folder):
    """Install the wheel in an empty environment, and return its scripts and site-packages."""
    scripts = new_environment(folder, "--without-pip")
    install = ("install", "--no-deps", "--no-index", wheel)
    run(sys.executable, "-m", "pip", "--python", scripts / "python", *install)
    [site] = folder.glob("[lL]ib/**/site-packages")
    return scripts, site


def assert_it_runs(scripts, folder):
    folder.mkdir()
    (folder / "torch.py").write_text("raise SystemExit('a file of the user hid a library')")
    done = run(scripts / "lockstep", "dataset=titanic", cwd=folder)
    assert "agree: scratch, keras and torch did the same computation" in done.stdout
    assert f"To browse the runs in MLflow: {scripts / 'lockstep'} ui\n" in done.stdout
    assert done.stderr == ""
    assert {path.name for path in folder.iterdir()} == {"results", "torch.py"}


@pytest.mark.slow
def test_the_wheel_runs_from_any_folder(wheel, tmp_path):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    packages = {"lockstep", "lockstep_spec", "scratch_impl", "keras_impl", "torch_impl", "jax_impl"}
    assert {top for top in tops if not top.endswith(".dist-info")} == packages
    wanted = [
        *ROOT.glob("conf/**/*.yaml"),
        *ROOT.glob("*_impl/implementation.yaml"),
        *ROOT.glob("lockstep/**/*.py"),
        *ROOT.glob("lockstep/**/*.csv"),
        *ROOT.glob("lockstep/**/*.jinja"),
    ]
    names = {
        path.relative_to(ROOT).as_posix().replace("conf/", "lockstep/conf/") for path in wanted
    }
    assert names <= set(zipfile.ZipFile(wheel).namelist())

    scripts, site = install_without_dependencies(wheel, tmp_path / "env")
    # Borrow this environment's libraries. Its own .pth files, and so the checkout, stay unseen.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert_it_runs(scripts, tmp_path / "elsewhere")


AUTOGRADER = """
from importlib.metadata import distributions
from lockstep.testing import assert_matches
from scratch_impl import Model

assert {package.name for package in distributions()} == {"nn-lockstep", "numpy"}

losses = Model([1, 1]).fit([0, 1, 2], [1, 3, 5], epochs=20)
assert losses[-1] < losses[0]

assert_matches("correct.py")
try:
    assert_matches("buggy.py")
except AssertionError as error:
    print(error)
"""


@pytest.mark.slow
def test_an_autograder_needs_only_numpy(wheel, tmp_path):
    """This is `pip install --no-deps . numpy`, with NumPy copied instead of downloaded."""
    scripts, site = install_without_dependencies(wheel, tmp_path / "env")
    numpy = distribution("numpy")
    for folder in {file.parts[0] for file in numpy.files} - {".."}:
        shutil.copytree(numpy.locate_file(folder), site / folder)
    homework = shutil.copytree(ROOT / "examples", tmp_path / "homework")
    done = run(scripts / "python", "-I", "-c", AUTOGRADER, cwd=homework)
    assert "Use the derivative of sigmoid" in done.stdout
    assert done.stderr == ""

    def output_of(*arguments):
        command = [scripts / "lockstep", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=homework).stderr

    assert re.fullmatch(r"error: This command needs the module \w+\. .* install \.\n", output_of())
    assert "-m pip install torch\n" in output_of("check", "torch_port.py")


def test_each_dependency_has_a_range_that_holds_its_pinned_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    pinned = {canonicalize_name(name): version for name, version in pins}
    assert not [version for version in pinned.values() if "+" in version], "not on every platform"

    groups = {"required": project["dependencies"], **project["optional-dependencies"]}
    for group, requirements in groups.items():
        for requirement in map(Requirement, requirements):
            if requirement.name != project["name"]:
                assert pinned[canonicalize_name(requirement.name)] in requirement.specifier
            if group not in ("dev", "test"):  # `make test-oldest` installs the version after ">="
                operators = {clause.operator for clause in requirement.specifier}
                assert operators - {"<", "!="} == {">="}, requirement


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_full_install_runs_from_any_folder(origin, wheel, tmp_path):
    scripts = new_environment(tmp_path / "env")
    source = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(scripts / "pip", "install", "--constraint", ROOT / "constraints.txt", source)
    assert_it_runs(scripts, tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "env")
