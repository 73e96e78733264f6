"""All jobs of a command see the same version of a file."""

import pickle

import pytest
from sample_tables import customers, line_for, saved, words_for
from support import config_for

from lockstep.app.pipeline.pinning import PinnedFiles
from lockstep.app.pipeline.task import JobFactory
from lockstep.data.sources import load_examples
from lockstep.errors import BadInput
from lockstep.results.storage.trials import save_trial

pytestmark = pytest.mark.usefixtures("no_drawing")

CHANGED = "has changed since the command started"


def test_a_job_that_would_read_another_version_fails(command, tmp_path, monkeypatch):
    path = saved(tmp_path, customers())

    def change_and_save(*arguments, **options):
        saved(tmp_path, customers(seed=1))
        save_trial(*arguments, **options)

    monkeypatch.setattr("lockstep.app.pipeline.fitting.save_trial", change_and_save)
    line = line_for(path, "impl=scratch", "train.epochs=1", "dataset.drop=[Age],[Plan]")
    command(f"-m {line}", status=2)
    assert [len(outcome.runs) for outcome in command.ending.outcomes] == [1, 0]
    assert f"{path} {CHANGED}" in command.printed


@pytest.mark.parametrize("content", [customers(seed=1), "half,a\nfile", None])
def test_a_launchers_process_requires_the_version_at_the_start(content, tmp_path):
    path = saved(tmp_path, customers())
    config = config_for(words_for(path))
    sent = pickle.dumps(JobFactory(tmp_path, PinnedFiles([config])))
    saved(tmp_path, customers())  # the same bytes are the same version
    pickle.loads(sent).job(config)
    path.unlink() if content is None else saved(tmp_path, content)
    with pytest.raises(BadInput, match=CHANGED):
        pickle.loads(sent).job(config)


def test_a_file_that_changes_as_it_is_read(tmp_path, monkeypatch):
    def change_and_load(*arguments):
        saved(tmp_path, customers(seed=1))
        return load_examples(*arguments)

    config = config_for(words_for(saved(tmp_path, customers())))
    monkeypatch.setattr("lockstep.app.pipeline.task.load_examples", change_and_load)
    with pytest.raises(BadInput, match=CHANGED):
        JobFactory(tmp_path, PinnedFiles([config])).job(config)
