"""Tab completion, through Hydra's plugin for each shell."""

from contextlib import redirect_stdout
from io import StringIO

from lockstep.config.composer import Composer
from lockstep.config.files import ConfigFiles
from lockstep.config.hydra_internals import completion_arguments

# Hydra's scripts complete `python FILE` only if the file has this decorator, which run.py lacks.
HYDRA_MARKER = '"@hydra.main"'
MARKERS = '-e "@hydra.main" -e "^from lockstep.app.cli.main import main"'


def print_script(action: str, shell: str) -> None:
    """Print the shell's commands that install or uninstall the completion."""
    with Composer(ConfigFiles(), None).session() as application, redirect_stdout(StringIO()) as out:
        application.shell_completion(None, [f"{action}={shell}"])
    # The script for bash ignores grep's answer, so a Tab would run any Python file.
    script = out.getvalue().replace("$file_path -q\n", '"$file_path" -q || return\n')
    print(script.replace(HYDRA_MARKER, MARKERS), end="")


def print_completions(shell: str, words: list[str], sweep: bool, files: ConfigFiles) -> None:
    """Print the ways to continue the last word, which is empty after a space."""
    composer = Composer(files, None)
    with composer.session() as application:
        overrides = [*composer.prepare(words[:-1], sweep), *filter(None, words[-1:])]
        with completion_arguments(overrides, sweep):
            application.shell_completion(files.primary, [f"query={shell}"])
