"""`check` from outside: the command, the assertion, and files that misbehave."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import ROOT, shell

from lockstep.app.cli.main import main
from lockstep.testing import assert_matches

EXAMPLES = ROOT / "examples"
CORRECT = (EXAMPLES / "correct.py").read_text()
RETURN = "    return weights\n"
LINE = CORRECT.count("\n")  # of that


@pytest.fixture
def check(tmp_path, capsys):
    def run(text, *flags):
        (tmp_path / "größe (1).py").write_text(text)
        status = main(["check", str(tmp_path / "größe (1).py"), "--json", *flags])
        out, run.err = capsys.readouterr()
        return status, json.loads(out)

    return run


@pytest.mark.slow
def test_the_titanic_tutorials_mistake_is_named_as_the_docs_show():
    done = shell("check", "examples/buggy.py", cwd=ROOT)
    assert (done.returncode, done.stderr) == (1, "")
    assert "at dense0:\n  The derivative of tanh is used for a layer of sigmoid." in done.stdout
    assert done.stdout in (ROOT / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.slow
def test_the_json(check):
    status, found = check(CORRECT)
    assert "train() was compared" in " ".join(found.pop("covered"))
    assert (status, found) == (0, {"verdict": "match", "findings": [], "not_checked": []})
    status, found = check(CORRECT.replace("1e-8", "1e-7"))
    assert (status, found["verdict"]) == (0, "convention")
    assert [*found["findings"][0]] == ["phase", "layer", "cause", "kind", "fix"]


MISBEHAVING = {
    "    return weights[9]\n": f"raised IndexError: .*\nAt größe .*, line {LINE}: return",
    "    while True: pass\n": f"didn't end within 1 s.*\nAt größe .*, line {LINE}: while",
    "    return [w.T for w in weights]\n": r"gives W0 the shape \(4, 6\), not \(6, 4\).* line 22",
    "    pass\n": "should return a list of 4 arrays, .* but returned None",
    "    return [np.log(-abs(w)) for w in weights]\n": f"NaN .* in log.\nAt .*, line {LINE}",
    "    return [w + np.random.random() for w in weights]\n": "Training twice",
    "    raise SystemExit\n": f"raised SystemExit\nAt .*, line {LINE}",
    "    input()\n": "raised EOFError",
    "    import os; os._exit(3)\n": "ended early, with status 3",
    "    return weights +\n": f"raised SyntaxError: invalid syntax\nAt .*, line {LINE}",
    f"{RETURN}del NETWORK\n": "neither NETWORK",
    f"{RETURN}NETWORK['optimizer']['name'] = 'adagrad'\n": r'NETWORK\["optimizer"\]\["name"\]: ',
    f"{RETURN}NETWORK['activation'] = 'rleu'\n": "Did you mean relu",
    f"{RETURN}NETWORK['size'] = 3\n": "Did you mean sizes",
    f"{RETURN}NETWORK['sizes'] = [3, 2.5]\n": r"positive integers, but got \[3, 2.5\]",
    f"{RETURN}NETWORK['optimizer'] = 'sgd'\n": "should be a dict",
    f"{RETURN}del NETWORK['loss']\n": r'NETWORK\["loss"\] is missing',
}


@pytest.mark.parametrize("ending", MISBEHAVING)
@pytest.mark.slow
def test_a_file_that_misbehaves_gets_a_message(ending, check):
    status, found = check(
        CORRECT.replace(RETURN, ending), *["--timeout", "1"] * ("while" in ending)
    )
    assert (status, found["verdict"], found["findings"]) == (2, "error", [])
    assert re.search(MISBEHAVING[ending], check.err)
    assert check.err == f"error: {found['not_checked'][0]}\n"


@pytest.mark.slow
def test_printing_and_changed_arguments_are_noted_and_do_no_harm(check):
    noisy = "    print('{loss')\n    import os; os.write(1, b'x')\n    batches[0][0][:] = 0\n"
    status, found = check(CORRECT.replace(RETURN, noisy + RETURN))
    assert (status, found["verdict"]) == (0, "match")
    assert re.search(f"changes its argument batches in place.*line {LINE + 2}", check.err)
    assert re.search(f"prints .*line {LINE}", check.err)


@pytest.mark.slow
def test_the_numpy_template_passes(check, capsys):
    assert main(["check", "--template", "numpy"]) == 0
    assert check(capsys.readouterr().out)[1]["verdict"] == "match"


@pytest.mark.slow
def test_assert_matches(tmp_path):
    assert not assert_matches(EXAMPLES / "correct.py", conventions=False).findings
    (tmp_path / "eps.py").write_text(CORRECT.replace("1e-8", "1e-7"))
    assert assert_matches(tmp_path / "eps.py").verdict == "convention"
    for files, options, words in [
        ([EXAMPLES / "buggy.py"], {}, "derivative of tanh"),
        ([tmp_path / "eps.py"], {"conventions": False}, "eps of 1e-07"),
        ([EXAMPLES / "correct.py", tmp_path / "eps.py"], {"conventions": False}, "eps is 1e-08 in"),
        ([tmp_path / "none.py"], {}, "is not a file"),
    ]:
        with pytest.raises(AssertionError, match=words):
            assert_matches(*files, **options)


@pytest.mark.slow
def test_a_numpy_network_loads_no_large_library(tmp_path):
    for name in ("keras", "tensorflow", "torch", "mlflow", "sklearn", "pandas", "hydra"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(9)")
    script = "import sys, lockstep.testing as t; t.assert_matches(sys.argv[1])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", script, EXAMPLES / "correct.py"], env=environment, check=True
    )
    assert shell("check", EXAMPLES / "correct.py", env=environment).returncode == 0
