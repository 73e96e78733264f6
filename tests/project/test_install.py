"""Lockstep, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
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


def assert_it_runs(scripts, folder):
    folder.mkdir()
    (folder / "torch.py").write_text("raise SystemExit('a file of the user hid a library')")
    done = run(scripts / "lockstep", "dataset=titanic", cwd=folder)
    assert "agree: scratch, keras and torch did the same computation" in done.stdout
    assert "See it in MLflow: lockstep ui\n" in done.stdout
    assert done.stderr == ""
    assert {path.name for path in folder.iterdir()} == {"results", "torch.py"}


def test_the_wheel_runs_from_any_folder(wheel, tmp_path):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    packages = {"lockstep", "lockstep_spec", "scratch_impl", "keras_impl", "torch_impl"}
    assert {top for top in tops if not top.endswith(".dist-info")} == packages
    wanted = [
        *ROOT.glob("conf/**/*.yaml"),
        *ROOT.glob("lockstep/**/*.py"),
        *ROOT.glob("lockstep/**/*.csv"),
        *ROOT.glob("lockstep/**/*.jinja"),
    ]
    names = {
        path.relative_to(ROOT).as_posix().replace("conf/", "lockstep/conf/") for path in wanted
    }
    assert names <= set(zipfile.ZipFile(wheel).namelist())

    scripts = new_environment(tmp_path / "env", "--without-pip")
    install = ("install", "--no-deps", "--no-index", wheel)
    run(sys.executable, "-m", "pip", "--python", scripts / "python", *install)
    # Borrow this environment's libraries. Its own .pth files, and so the checkout, stay unseen.
    [site] = (tmp_path / "env").glob("[lL]ib/**/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert_it_runs(scripts, tmp_path / "elsewhere")


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_full_install_runs_from_any_folder(origin, wheel, tmp_path):
    scripts = new_environment(tmp_path / "env")
    run(scripts / "pip", "install", wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    assert_it_runs(scripts, tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "env")
