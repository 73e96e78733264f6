"""No one-token change to `scratch_impl` that changes a run gets `agree` or `drift`."""

from collections import Counter

import pytest
from mutants.mutations import all_mutants
from mutants.trying import attempts_of, cases_in

# A mutant is counted under the first of these that any of its configs gave.
OUTCOMES = ("disagree", "no verdict", "diverged", "error", "drift", "agree")
PARTS = 2


@pytest.fixture
def tried(workers, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # mutants follow each other within a second

    def try_all(mutants):
        cases = cases_in(tmp_path)
        attempts = {mutant: attempts_of(mutant, cases, workers, tmp_path) for mutant in mutants}
        fooled = [
            f"{mutant}: {metadata}"
            for mutant in mutants
            for metadata in attempts[mutant]
            if metadata.fooled and not is_below_the_tolerance(mutant, metadata)
        ]
        assert not fooled, "\n".join(fooled)
        return {mutant: found for mutant, found in attempts.items() if found}

    return try_all


def is_below_the_tolerance(mutant, metadata):
    """These change an eps by 0.01%, and a run by about the 1e-9 that `agree` allows, or less.
    docs/verdicts.md lists them."""
    eps = {("layers.py", repr(1e-5 * 1.0001)), ("optimizers.py", repr(1e-6 * 1.0001))}
    return (mutant.file, mutant.new) in eps and metadata.change < 2000


def outcome_of(attempts):
    return min((metadata.outcome for metadata in attempts), key=OUTCOMES.index)


def test_a_few_mutants(tried):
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
    attempts = tried([slight, harmless])
    assert [metadata.outcome for metadata in attempts[slight]] == ["disagree"] * 3
    assert {metadata.outcome for metadata in attempts[harmless]} == {"agree", "drift"}


@pytest.mark.long
@pytest.mark.parametrize("part", range(PARTS))
def test_every_mutant(tried, part):
    attempts = tried(all_mutants()[part::PARTS])
    print("Mutants:", Counter(map(outcome_of, attempts.values())))
    print("Runs:", Counter(each.outcome for found in attempts.values() for each in found))
    for mutant, found in attempts.items():
        if outcome_of(found) not in ("disagree", "error") or any(each.fooled for each in found):
            change = max(each.change for each in found if each.outcome != "disagree")
            print(f"{mutant}: {outcome_of(found)}, with changes of {change:.1g} times round-off")
    assert "disagree" in map(outcome_of, attempts.values())
