"""Hydra's command-line options."""

import shutil
import subprocess
import sys

import pytest
from support import ROOT

from lockstep.app.cli.main import main
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.results.storage.records import write_format

QUICK = "defaults: [config, {override optimizer: sgd}, _self_]\nseed: 9\n"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    """Work beside a results folder and some config files, and check that nothing is recorded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_format(tmp_path / "results")
    (tmp_path / "mine/optimizer").mkdir(parents=True)
    (tmp_path / "mine/quick.yaml").write_text(QUICK)
    (tmp_path / "mine/optimizer/sgd.yaml").write_text("{name: sgd, lr: 0.7}")
    yield
    assert not list(tmp_path.glob("results/commands/*"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--cfg job split.seed=${seed}", "\n  seed: ${seed}\n"),
        ("--cfg job --resolve -p split seed=4 split.seed=${seed}", "\nseed: 4\n"),
        ("--cfg=job --package optimizer optimizer=sgd", "# @package optimizer\nname: sgd\n"),
        ("-c job -p seed -m seed=1,2", "1\n---\n2\n"),
        ("--cfg hydra", "\n  output_subdir: null\n"),
        ("--cfg all results=größe", "\nresults: größe\n"),
        ("--cfg -cd mine -cn quick", "optimizer:\n  name: sgd\n  lr: 0.1\n"),
        ("--cfg -cp mine -cn quick", "optimizer:\n  name: sgd\n  lr: 0.7\n"),
        ("--info seed=5", "\nseed: 5\n"),
        ("--info config", "Config search path"),
        ("--info defaults", "| dataset/titanic"),
        ("--info defaults-tree +experiment=strong", "experiment: strong"),
        ("-i plugins", "BasicSweeper"),
        ("-i searchpath -cd mine", "| command-line"),
        ("--hydra-help", "hydra/launcher: basic"),
        ("-sc install=fish", "from lockstep.app.cli.main import main"),
        ("-sc uninstall=bash", "unset hydra_bash_completion"),
    ],
)
def test_an_option_prints_and_records_nothing(line, expected, capsys):
    assert main(line.split()) == 0
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("line", ["--resolve", "-p seed", "--cfg=jb", "--info x", "--cfg --info"])
def test_a_misused_option_records_nothing(line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())


def test_a_command_remembers_its_config_files():
    starter = CommandStarter(["results=new"], False, None, "quick", "mine")
    assert starter.compose(["results=new"]).configs[0].seed == 9
    assert starter.record.line.endswith("--config-name quick --config-path mine")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lockstep optimizer=a", "optimizer=adam optimizer=adamw"),
        ("python run.py optimizer=momentum optimizer.m", "optimizer.momentum="),
        ("lockstep -m seed=0,1 +experiment=strong name=ö train.ep", "train.epochs="),
        ("lockstep -cd mine -cn quick seed=", "seed=9"),
        ("lockstep dataset=file dataset.path=./mi", "dataset.path=./mine"),
        ("lockstep predict la", ""),
        ("lockstep --cf", ""),
    ],
)
def test_completions(line, expected, monkeypatch, capsys):
    monkeypatch.setenv("COMP_LINE", line)
    assert main(["-sc", "query=bash"]) == 0
    out, err = capsys.readouterr()
    assert (out.strip(), err) == (expected, "")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs bash")
def test_tab_completes_run_py_and_starts_no_other_script(tmp_path, monkeypatch):
    shutil.copy(ROOT / "run.py", tmp_path)
    (tmp_path / "other.py").write_text("open('started', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
    script = """
        eval "$(python run.py -sc install=bash)"
        for file in other.py run.py; do
            COMP_LINE="python $file model=c" COMP_CWORD=2 hydra_bash_completion
        done
        echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert done.stdout == "model=churn model=cnn\n"
    assert not (tmp_path / "started").exists()
