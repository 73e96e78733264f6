"""Printing the measurements of `bench`."""

from lockstep.app.bench.measurements import Measurements
from lockstep.errors import warn
from lockstep.reporting.terminal import make_console, print_text_table, print_verdict
from lockstep.reporting.text_tables import TextTable

MAX_SHARE_LOST = 0.1
PHASES = ("import", "compile", "train")
HEADINGS = ("", *PHASES, "whole command", "vs fastest", "baseline", "its time", "speed-up")


def print_measurements(measurements: Measurements) -> None:
    print(measurements["machine"])
    print(", ".join(f"{name} {version}" for name, version in measurements["versions"].items()))
    if measurements["repeats"] > 1:
        print(f"Medians of {measurements['repeats']} rounds, with each ratio's range in brackets.")
    else:
        print("Measured once. To see how much the ratios vary, raise --repeats.")
    print("The tables' ratios count compile and train time. The whole command has everything.\n")
    for case in measurements["jobs"]:
        _print_case(case)
        print()


def warn_if_busy(measurements: Measurements) -> None:
    if (share := measurements["most_lost_to_other_programs"]) > MAX_SHARE_LOST:
        warn(f"Other programs took {share:.0%} of the CPU in one timing. Stop them and run again.")


def format_ratio(ratio: Measurements) -> str:
    """Format a ratio's median and range, as in "6.10x (5.90 to 6.20)"."""
    median, low, high = (_three_digits(ratio[key]) for key in ("median", "low", "high"))
    return f"{median}x" if low == high else f"{median}x ({low} to {high})"


def table_rows(case: Measurements) -> dict[str, Measurements]:
    """Return a case's timings by title: each implementation's, and any from a warm cache."""
    rows = {}
    for impl, summary in case["implementations"].items():
        rows[impl] = summary
        if "warm" in summary:
            rows[f"{impl}, warm cache"] = summary["warm"] | {"usual": summary["usual"]}
    return rows


def _three_digits(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.1f}" if ratio < 100 else f"{ratio:.0f}"


def _print_case(case: Measurements) -> None:
    impls, verdict = case["implementations"], case["verdict"]
    if case["trials"] > 1:
        print(f"All {case['trials']:,} trials:")
    else:
        if case["overrides"]:
            make_console().print(" ".join(case["overrides"]), style="bold")
        print(case["description"])
        prefix = "The first trial alone, " if case["trials_in_the_job"] > 1 else ""
        print(f"{prefix}{case['steps']:,} steps:")
    rows = [_table_row(title, row, case["trials"]) for title, row in table_rows(case).items()]
    print_text_table(TextTable(list(HEADINGS), rows), numbers=set(HEADINGS) - {"", "baseline"})
    for impl, summary in impls.items():
        if ratio := summary.get("command_speedup"):
            print(
                f"{impl}'s whole command, less one seed's, has a speed-up of {format_ratio(ratio)}."
            )
        if not summary["usual"]:
            print(f"{impl} has no baseline for this job: {summary['no_usual']}.")
    if case["early_stopping_ignored"]:
        print("Early stopping was turned off, so that every timing has the same number of steps.")
    if len(impls) > 1:
        print_verdict(verdict["kind"], verdict["sentence"])
    else:
        print("There is no verdict, because that needs a second implementation.")
    if verdict["kind"] == "agree":
        print(f"Checking this added {verdict['share_of_training']:.0%} to the training time.")


def _table_row(title: str, summary: Measurements, trials: int) -> list[str]:
    seconds = [f"{summary['seconds'][phase]['median']:.2f}s" for phase in PHASES]
    seconds.append(f"{summary['command']['median']:.1f}s" if "command" in summary else "")
    row, baseline = [title, *seconds, format_ratio(summary["over_fastest"])], summary["usual"]
    if not baseline:
        return [*row, "", "", ""]
    multiplier = f"{trials} x " if trials > 1 else ""
    baseline_time = f"{multiplier}{baseline['seconds']['train']['median']:.2f}s"
    return [*row, baseline["name"], baseline_time, format_ratio(summary["speedup"])]
