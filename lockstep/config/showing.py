"""Hydra's options that print something and train nothing: --cfg, --info and --hydra-help."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stderr
from io import StringIO

from lockstep.config.composer import Composer
from lockstep.config.files import ConfigFiles
from lockstep.config.overrides import is_hydra_override, results_override
from lockstep.config.planning import plan_launches
from lockstep.config.sweeps import swept_overrides
from lockstep.errors import BadInput


def print_config(
    typed: list[str], sweep: bool, files: ConfigFiles, part: str, package: str | None, resolve: bool
) -> None:
    """Print the job's, Hydra's or the whole config as it is composed, without validating it."""
    composer = Composer(files, results_override(typed))
    with composer.session() as application:
        for number, job in enumerate(_list_jobs(composer, typed, sweep)):
            composer.compose_job(job)  # which explains an unknown key better
            sys.stdout.write("---\n" if number else "")
            try:
                with redirect_stderr(StringIO()):
                    application.show_cfg(files.primary, job, part, package, resolve)
            except SystemExit:
                raise BadInput(
                    f"--cfg {part} has no value at {package}. To see its keys, leave out --package."
                ) from None


def print_info(typed: list[str], sweep: bool, files: ConfigFiles, topic: str) -> None:
    """Print Hydra's information on a topic, which in a sweep is about the first job."""
    composer = Composer(files, results_override(typed))
    with composer.session() as application:
        job = _list_jobs(composer, typed, sweep)[0]
        composer.compose_job(job)
        application.show_info(topic, files.primary, job)


def print_hydra_help(typed: list[str], files: ConfigFiles, parser: ArgumentParser) -> None:
    """Print Hydra's own help, with this parser's options."""
    with Composer(files, None).session() as application:
        overrides = [override for override in typed if is_hydra_override(override)]
        application.hydra_help(files.primary, parser, Namespace(overrides=overrides))


def _list_jobs(composer: Composer, typed: list[str], sweep: bool) -> list[list[str]]:
    """Return the jobs of a typed sweep. As in Hydra, a preset's own sweep is not expanded."""
    overrides = composer.prepare(typed, sweep)
    if not (sweep or swept_overrides(overrides)):
        return [overrides]
    return [job for launch in plan_launches(composer, overrides, sweep) for job in launch.jobs]
