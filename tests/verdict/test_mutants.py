"""Test that no mutant of `scratch_impl` that changes a run gets `agree` or `drift`."""

from collections import Counter

import pytest
from mutants.mutations import all_mutants
from mutants.trying import build_cases, run_mutant

# A mutant is counted under the first of these that any of its configs gave.
OUTCOMES = ("disagree", "no verdict", "diverged", "error", "drift", "agree")
PARTS = 2


@pytest.fixture
def run_mutants(workers, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or a mutant may get the last one's .pyc

    def run_all(mutants):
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
    """Return whether this is one of the two exceptions that docs/verdicts.md lists.

    They change an eps by 0.01%, which changes a run by at most about the 1e-9 that `agree` allows.
    """
    eps = {("layers.py", repr(1e-5 * 1.0001)), ("optimizers.py", repr(1e-6 * 1.0001))}
    return (mutant.file, mutant.new) in eps and result.change < 2000


def outcome_of(results):
    return min((result.outcome for result in results), key=OUTCOMES.index)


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
    results = run_mutants([slight, harmless])
    assert [result.outcome for result in results[slight]] == ["disagree"] * 3
    assert {result.outcome for result in results[harmless]} == {"agree", "drift"}


@pytest.mark.long
@pytest.mark.parametrize("part", range(PARTS))
def test_every_mutant(run_mutants, part):
    results = run_mutants(all_mutants()[part::PARTS])
    print("Mutants:", Counter(map(outcome_of, results.values())))
    print("Runs:", Counter(each.outcome for found in results.values() for each in found))
    for mutant, found in results.items():
        if outcome_of(found) not in ("disagree", "error") or any(each.missed for each in found):
            change = max(each.change for each in found if each.outcome != "disagree")
            print(f"{mutant}: {outcome_of(found)}, with changes of {change:.1g} times round-off")
    assert "disagree" in map(outcome_of, results.values())
