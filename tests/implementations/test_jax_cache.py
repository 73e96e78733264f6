"""JAX's compiled code is kept between commands, and no state of its folder changes a result."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="sets the cache's place as Linux does"),
]
PROGRAMS = 2  # the loop and the prediction, whatever the sizes of the batches


def start(home, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name}
    environment |= {"XDG_CACHE_HOME": str(home), "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *(arguments or [Path(__file__).with_name("jax_command.py")])]
    return subprocess.Popen(command, env=environment | variables, stdout=subprocess.PIPE)


def report_of(process):
    printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return json.loads(printed)


def run(home, *arguments, **variables):
    return report_of(start(home, *arguments, **variables))


def entries(folder):
    return sorted(folder.rglob("*-cache"))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("cache")
    return home, run(home)


@pytest.fixture
def cold(first_run):
    return first_run[1]


@pytest.fixture
def warm_home(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "home")


def test_a_second_command_compiles_nothing_and_gets_the_same_bits(cold, warm_home):
    assert (cold["programs"], cold["hits"], cold["is_one_kernel"]) == (PROGRAMS, 0, True)
    assert len(entries(warm_home / "lockstep/jax")) == PROGRAMS
    assert (warm_home / "lockstep/jax").stat().st_mode & 0o777 == 0o700
    assert run(warm_home) == cold | {"hits": PROGRAMS}


DAMAGES = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:999]),
    "one byte changed": lambda file: file.write_bytes(
        bytes(byte ^ (i == 999) for i, byte in enumerate(file.read_bytes()))
    ),
    "without its time of use": lambda file: file.rename(file.with_name("jit_other-cache")),
}


@pytest.mark.long
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_does_no_harm_and_recovers(cold, warm_home, damage):
    DAMAGES[damage](entries(warm_home)[-1])
    for hits in (1, 0, PROGRAMS):  # the first command empties the folder, and the second fills it
        assert run(warm_home) == cold | {"hits": hits}


@pytest.mark.long
def test_several_commands_can_fill_it_at_once(cold, tmp_path):
    for process in [start(tmp_path) for _ in range(4)]:
        assert report_of(process)["numbers"] == cold["numbers"]
    assert run(tmp_path)["hits"] == PROGRAMS


@pytest.mark.long
def test_a_folder_that_cannot_be_made_does_no_harm(cold, tmp_path):
    (file := tmp_path / "file").touch()
    assert run(file) == cold
    assert run(tmp_path, JAX_COMPILATION_CACHE_DIR=str(file / "jax")) == cold


@pytest.mark.long
def test_a_folder_that_others_can_write_to_is_not_used(cold, warm_home):
    (warm_home / "lockstep/jax").chmod(0o777)
    assert run(warm_home) == cold


@pytest.mark.long
def test_jaxs_own_variables_move_it_or_turn_it_off(cold, tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    assert run(home, JAX_ENABLE_COMPILATION_CACHE="false") == cold
    assert run(home, JAX_COMPILATION_CACHE_DIR=str(elsewhere)) == cold
    assert (home.exists(), len(entries(elsewhere))) == (False, PROGRAMS)


@pytest.mark.long
def test_the_longest_unused_entry_makes_room(warm_home):
    folder = warm_home / "lockstep/jax"
    with (folder / "jit_old-cache").open("wb") as file:
        file.truncate(2**26)
    (folder / "jit_old-atime").write_bytes(bytes(8))
    used, unused = entries(folder)[0], entries(folder)[-1]
    unused.unlink()
    run(warm_home)
    assert entries(folder) == [used, unused]


@pytest.mark.long
def test_an_option_that_xla_does_not_know_is_left_out(tmp_path):
    code = (
        "import numpy; from jax_impl.compiling import Compiled;"
        "print(Compiled(lambda x: x + 1, {'xla_of_another_version': 1})(numpy.int32(2)))"
    )
    assert run(tmp_path, "-c", code) == 3
