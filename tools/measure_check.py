"""Time `check` and `convert` as whole commands, and print a table for docs/check.md."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tools.footprint import measure_footprint

REPEATS = 3
PAIRS, PRETRAINED = Path("tests/ports/pairs"), Path("tests/ports/pretrained")


def commands(folder: Path) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {
        "Importing Keras, for comparison": ["-c", "import keras"],
        "`check`, a NumPy network": ["run.py", "check", "examples/correct.py"],
    }
    for title, name in (("a small CNN", "strided_cnn"), ("a small transformer", "text_encoder")):
        files = [PAIRS / name / f"in_{framework}.py" for framework in ("keras", "torch")]
        found[f"`check`, {title}, with 200 steps"] = ["run.py", "check", *files]
    files = [PAIRS / "text_encoder" / f"in_{framework}.py" for framework in ("torch", "nnx")]
    found["`check`, that transformer in PyTorch and Flax"] = ["run.py", "check", *files]
    for title, name in (("ResNet-50", "resnet50"), ("DistilBERT", "distilbert")):
        files = [PRETRAINED / f"{name}_{framework}.py" for framework in ("torch", "keras")]
        out = ["--out", folder / "model.weights.h5", "--force"]
        found[f"`convert`, {title}"] = ["run.py", "convert", *files, *out]
        found[f"`check`, {title}, with gradients"] = ["run.py", "check", *files]
    return found


def main() -> None:
    print("| Command | Seconds | Memory of all processes, GiB |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        for title, arguments in commands(Path(folder)).items():
            runs = [measure_footprint(*map(str, arguments)) for _ in range(REPEATS)]
            seconds = median(run.seconds for run in runs)
            gibibytes = max(run.total_megabytes for run in runs) / 1024
            print(f"| {title} | {seconds:.1f} | {gibibytes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
