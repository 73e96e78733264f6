"""Test that no mutant of `scratch_impl` that changes a run gets `agree` or `drift`."""

import inspect
from collections import Counter

import pytest
from mutants.mutations import all_mutants
from mutants.trying import dense_cases, image_and_text_cases, run_mutant

from scratch_impl.trainer import ScratchTrainer

# A mutant is counted under the first of these that any of its configs gave.
OUTCOMES = ("disagree", "no verdict", "diverged", "error", "drift", "agree")
PARTS = 2
# Each group of configs, and the files whose mutants it tries. Both try those of the shared files.
SHARED = {"base.py", "layers.py", "network.py"}
DENSE = {"activations.py", "losses.py", "optimizers.py", "trainer.py", "vector.py"}
IMAGES_AND_TEXT = {"attention.py", "convolution.py", "recurrent.py", "sequences.py", "texts.py"}
GROUPS = {
    "dense": (dense_cases, SHARED | DENSE),
    "images_and_text": (image_and_text_cases, SHARED | IMAGES_AND_TEXT),
}


@pytest.fixture
def run_mutants(workers, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or a mutant may get the last one's .pyc

    def run_all(mutants, build_cases):
        cases = build_cases(tmp_path)
        results = {mutant: run_mutant(mutant, cases, workers, tmp_path) for mutant in mutants}
        missed = [
            f"{mutant}: {result}"
            for mutant in mutants
            for result in results[mutant]
            if result.missed and not is_below_the_tolerance(mutant, result)
        ]
        assert not missed, "\n".join(missed)
        return {mutant: found for mutant, found in results.items() if found}

    return run_all


def is_below_the_tolerance(mutant, result):
    """Return whether this is one of the three exceptions that docs/verdicts.md lists.

    Two change an eps by 0.01%, and one BatchNorm's n - 1 by 1e-6, where n counts many pixels. Each
    changes a run by at most about the 1e-9 that `agree` allows.
    """
    eps = {("layers.py", repr(1e-5 * 1.0001)), ("optimizers.py", repr(1e-6 * 1.0001))}
    is_in_the_count = "(rows - 1.000001)" in mutant.source()
    return ((mutant.file, mutant.new) in eps or is_in_the_count) and result.change < 2000


def outcome_of(results):
    return min((result.outcome for result in results), key=OUTCOMES.index)


@pytest.mark.long
def test_a_few_mutants(run_mutants):
    def find(file, old, new, text):
        [found] = [
            each
            for each in mutants
            if (each.file, each.old, each.new) == (file, old, new)
            if text in each.source().splitlines()[each.line - 1]
        ]
        return found

    mutants = all_mutants()
    assert len(mutants) >= 300
    slight = find("losses.py", "2", repr(2 + 1e-6), "2.000001 * (z - y)")
    harmless = find("losses.py", "max", "min", "z = z - z.")
    results = run_mutants([slight, harmless], dense_cases)
    assert [result.outcome for result in results[slight]] == ["disagree"] * 3
    assert {result.outcome for result in results[harmless]} == {"agree", "drift"}


@pytest.mark.long
def test_a_config_reaches_every_mutant(tmp_path):
    reached = {
        (file, line)
        for build_cases, files in GROUPS.values()
        for case in build_cases(tmp_path)
        for file, line in case.executed_lines
        if file in files
    }
    mutants = all_mutants()
    assert {mutant.file for mutant in mutants} == SHARED | DENSE | IMAGES_AND_TEXT
    lines, first = inspect.getsourcelines(ScratchTrainer.epoch)  # no compared run calls it
    reached |= {("trainer.py", line) for line in range(first, first + len(lines))}
    assert [str(m) for m in mutants if m.in_function and (m.file, m.line) not in reached] == []


@pytest.mark.long
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("group", GROUPS)
def test_every_mutant(run_mutants, group, part):
    build_cases, files = GROUPS[group]
    mutants = [mutant for mutant in all_mutants() if mutant.file in files]
    results = run_mutants(mutants[part::PARTS], build_cases)
    print("Mutants:", Counter(map(outcome_of, results.values())))
    print("Runs:", Counter(each.outcome for found in results.values() for each in found))
    for mutant, found in results.items():
        if outcome_of(found) not in ("disagree", "error") or any(each.missed for each in found):
            change = max(each.change for each in found if each.outcome != "disagree")
            print(f"{mutant}: {outcome_of(found)}, with changes of {change:.1g} times round-off")
    assert "disagree" in map(outcome_of, results.values())
