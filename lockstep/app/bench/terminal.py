"""The figures of `bench`, on standard output."""

from collections.abc import Iterator

from lockstep.app.bench.ratios import Figures
from lockstep.errors import warn
from lockstep.reporting.terminal import console, print_text_table, print_verdict
from lockstep.reporting.text_tables import TextTable

BUSY_ABOVE = 0.1
HEADINGS = ("", "import", "compile", "train", "vs fastest", "usual way", "its time", "speed-up")


def print_speed(figures: Figures) -> None:
    print(figures["machine"])
    print(", ".join(f"{name} {version}" for name, version in figures["versions"].items()))
    rounds = f"Medians of {figures['repeats']} rounds, with the lowest and highest ratio."
    print(rounds if figures["repeats"] > 1 else "One round, which shows no spread.")
    print("Ratios count compiling and training, and not importing.\n")
    for job in figures["jobs"]:
        if job["trials"] > 1:
            print(f"All {job['trials']:,} trials:")
        else:
            if job["overrides"]:
                console().print(" ".join(job["overrides"]), style="bold")
            print(job["description"])
            which = "The first trial alone, " if job["trials_in_the_job"] > 1 else ""
            print(f"{which}{job['steps']:,} steps:")
        rows = [_row(impl, row, job["trials"]) for impl, row in job["implementations"].items()]
        print_text_table(TextTable(list(HEADINGS), rows), numbers={*HEADINGS[1:]} - {"usual way"})
        for note in _notes(job):
            print(note)
        if len(rows) > 1:
            print_verdict(job["verdict"]["kind"], job["verdict"]["sentence"])
        if job["verdict"]["kind"] == "agree":
            print(f"That verdict added {job['verdict']['share_of_training']:.0%} to the training.")
        print()


def warn_if_busy(figures: Figures) -> None:
    if (share := figures["most_lost_to_other_programs"]) > BUSY_ABOVE:
        warn(f"Other programs took {share:.0%} of one timing. Stop them, and measure again.")


def times(ratio: Figures) -> str:
    """Such as "6.1x (5.9 to 6.2)"."""
    median, low, high = (_three_digits(ratio[key]) for key in ("median", "low", "high"))
    return f"{median}x" if low == high else f"{median}x ({low} to {high})"


def _three_digits(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.1f}" if ratio < 100 else f"{ratio:.0f}"


def _row(impl: str, row: Figures, trials: int) -> list[str]:
    seconds = [f"{row['seconds'][phase]['median']:.2f}s" for phase in HEADINGS[1:4]]
    beside = ["", "", ""]
    if usual := row["usual"]:
        once = f"{usual['seconds']['train']['median']:.2f}s"
        beside = [
            usual["name"],
            f"{trials} x {once}" if trials > 1 else once,
            times(row["speedup"]),
        ]
    return [impl, *seconds, times(row["over_fastest"]), *beside]


def _notes(job: Figures) -> Iterator[str]:
    for impl, row in job["implementations"].items():
        if not row["usual"]:
            yield f"{impl} has no usual way here: {row['no_usual']}."
    if len(job["implementations"]) == 1:
        yield "There is no verdict, which takes a second implementation."
    if job["early_stopping_ignored"]:
        yield "Nothing stopped early, so that all took the same steps."
