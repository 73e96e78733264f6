"""Make `whole.tar.xz` with the released code. The only argument is the folder of its checkout."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from make import LOCKSTEP, write_tables

COMMON = (
    "dataset=file dataset.path=train.csv model.hidden=[4] train.epochs=3 train.checkpoints=4 "
    "figures=false"
)
# Each command's name, overrides and exit status.
COMMANDS = [
    ("diverged", "impl=scratch dataset.target=born_in optimizer=sgd optimizer.lr=1e6", 1),
    ("native", "impl=scratch dataset.target=born_in mode=native precision=float32", 0),
    (
        "folds",
        "impl=scratch dataset.target=shop dataset.drop=[born_in] split.kind=cv split.folds=2 "
        "seeds=2 ensemble=true baselines=true importance=true preprocess.pieces=3 "
        "preprocess.clip=3 preprocess.mark_missing=true",
        0,
    ),
    (
        "disagree",
        "impl=scratch dataset.target=status model.activation=sigmoid "
        "+impl.tutorial._target_=lockstep.examples.wrong_gradient.TutorialTrainer",
        1,
    ),
    ("agree", "dataset.target=status model.norm=batch", 0),
]
RECORD = """
import json, mlflow, pandas as pd
mlflow.set_tracking_uri("sqlite:///results/mlflow.db")
client, runs = mlflow.MlflowClient(), {}
table = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
for run in client.search_runs([each.experiment_id for each in client.search_experiments()]):
    run_id = run.info.run_id
    history = client.get_metric_history(run_id, "train_loss")
    runs[run_id] = run.data.to_dictionary() | {
        "status": run.info.status,
        "train_loss": [point.value for point in history],
    }
    if "model" in [file.path for file in client.list_artifacts(run_id)]:
        model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
        model.predict(table).to_csv(f"expected/{run_id}.csv", index=False)
with open("expected/runs.json", "w") as file:
    json.dump(runs, file, indent=1)
"""


def write_wider_tables(folder):
    """Write the tables of `format1.zip`, with more columns, so that each kind of task has one."""
    write_tables(folder)
    (folder / "word.csv").unlink()
    table = pd.read_csv(folder / "train.csv", dtype=str)
    table["born_in"] = table.born.str[-2:].astype(int)
    table["shop"] = table.shop.replace(["kiosk", "van"], "web")
    table.to_csv(folder / "train.csv", index=False)
    new = pd.read_csv(folder / "new.csv", dtype=str)
    new.join(table[["status", "born_in"]]).to_csv(folder / "new.csv", index=False)


def rewrite_database(file, places):
    """Replace the paths in every cell. Vacuuming then clears the pages that held them."""
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        columns = database.execute(
            "SELECT tables.name, columns.name FROM sqlite_master tables, "
            "pragma_table_info(tables.name) columns WHERE tables.type = 'table'"
        ).fetchall()
        for table, column in columns:
            for old, new in places.items():
                database.execute(
                    f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new) '
                    f'WHERE instr("{column}", :old)',
                    {"old": old, "new": new},
                )
        database.execute("VACUUM")


def pack(folder, places):
    """A tar file is compressed as a whole, so the many copies of a model take the room of one."""
    rewrite_database(folder / "results/mlflow.db", places)
    with tarfile.open(Path(__file__).with_name("whole.tar.xz"), "w:xz") as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            content = file.read_bytes()
            if file.suffix in (".json", ".yaml", ".log"):
                for old, new in places.items():
                    content = content.replace(old.encode(), new.encode())
            entry = tarfile.TarInfo(file.relative_to(folder).as_posix())
            entry.size, entry.mtime = len(content), int(file.stat().st_mtime)
            archive.addfile(entry, BytesIO(content))


def main(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()

        def python(code, line="", status=0):
            command = [sys.executable, "-c", code, *line.split()]
            done = subprocess.run(command, cwd=folder, env=environment)
            assert done.returncode == status, line

        write_wider_tables(folder)
        (folder / "expected").mkdir()
        names = {}
        for name, line, status in COMMANDS:
            python(LOCKSTEP, f"{COMMON} {line}", status)
            names[name] = max(folder.glob("results/commands/*")).name
            python(LOCKSTEP, f"report --out page.html --csv expected/{name}.report.csv")
            if name != "diverged":
                python(LOCKSTEP, f"predict latest new.csv --out expected/{name}.csv")
        python(RECORD)
        (folder / "expected/commands.json").write_text(json.dumps(names, indent=1))
        (folder / "page.html").unlink()
        for cache in list(folder.rglob("__pycache__")):
            shutil.rmtree(cache)
        pack(folder, {str(folder): "/project", sys.prefix: "/venv", str(checkout): "/checkout"})


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
