"""Make `format1.zip` with the released code. The only argument is the folder of its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

COMMANDS = [
    "-m impl=scratch dataset=file dataset.path=train.csv dataset.target=status split.seed=1 "
    "model.hidden=[4] train.epochs=5 train.checkpoints=4 figures=false optimizer.lr=0.05,0.0001",
    "predict latest new.csv --out expected/latest.csv",
    "predict best new.csv --out expected/best.csv",
    "predict best word.csv --out expected/word.csv",
    "report --out page.html --csv expected/report.csv",
    "export best --out model",
    "export best --out expected/net.pt --inputs new.csv",
]
LOCKSTEP = "import sys; from lockstep.cli.main import main; sys.exit(main())"
PYFUNC = """
import mlflow, pandas as pd
model = mlflow.pyfunc.load_model("model")
for name in ("new", "word"):
    table = pd.read_csv(f"{name}.csv", dtype=str, keep_default_na=False)
    model.predict(table).to_csv(f"expected/pyfunc_{name}.csv", index=False)
"""
LEFT_OUT = [
    "page.html",
    "results/mlflow.*",
    "results/artifacts",
    "results/logs",
    "results/commands/*/hydra",
    "results/runs/*/.*lock",
    "results/runs/*/*/*.png",
    "model/**/__pycache__",
]


def write_tables(folder, rows=150):
    random = np.random.default_rng(0)
    amount = random.normal(100, 30, rows).round(2)
    shop = random.choice(["north", "south", "web"], rows)
    born = pd.Timestamp("1925-01-01") + pd.to_timedelta(random.integers(0, 27000, rows), "D")
    risk = amount + 25 * (shop == "web") + random.normal(0, 15, rows)
    table = pd.DataFrame(
        {
            "amount": amount.astype(object),
            "shop": shop,
            "born": born.strftime("%d/%m/%y"),
            "status": np.where(risk > 135, "fraud", "legit"),
        }
    )
    table.loc[[5, 50, 95], "amount"] = ["pending", "refunded", "pending"]
    table.loc[[7, 70], "shop"] = "kiosk"
    table.loc[9, "shop"] = "van"
    table.to_csv(folder / "train.csv", index=False)

    new = table.drop(columns="status")[:20].copy()
    new.loc[1, "shop"], new.loc[2, "amount"], new.loc[3, "amount"] = "airport", None, 900
    new.loc[10:13, "born"] = ["13/02/05", "14/03/30", "15/04/68", "16/05/69"]
    new.to_csv(folder / "new.csv", index=False)
    new.loc[[5]].to_csv(folder / "word.csv", index=False)


def main(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write_tables(folder)
        for words in [*([LOCKSTEP, *line.split()] for line in COMMANDS), [PYFUNC]]:
            subprocess.run([sys.executable, "-c", *words], cwd=folder, env=environment, check=True)
        for path in [path for pattern in LEFT_OUT for path in folder.glob(pattern)]:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        with ZipFile(Path(__file__).with_name("format1.zip"), "w", ZIP_DEFLATED) as archive:
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                content = file.read_bytes()
                if file.suffix in (".json", ".yaml"):
                    content = content.replace(bytes(folder), b"/project")
                archive.writestr(file.relative_to(folder).as_posix(), content)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
