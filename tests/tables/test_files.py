"""A messy file gives the same table as a clean one, or a message that names the problem."""

import sys
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sample_tables import customers, examples_of, printed_decisions, saved, words_for
from support import config_for, trial_for

from lockstep.app.cli.main import main
from lockstep.config.launch import Command
from lockstep.errors import BadInput
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.read import ReadOptions, read_file

TABLE = customers()
CLEAN = TABLE.to_csv(index=False)
HEADER, FIRST, REST = CLEAN.split("\n", 2)
EUROPEAN = TABLE.assign(
    Joined=pd.to_datetime(TABLE.Joined).dt.strftime("%d.%m.%Y"),
    **{"Balance (€)": [f"{x:,.2f}".translate({44: 46, 46: 44}) for x in TABLE["Balance (€)"]]},
).to_csv(index=False, sep=";", decimal=",")
TOTAL = round(TABLE["Balance (€)"].sum())
QUALTRICS = '"{""ImportId"":""q""}"'

MESSY_FILES = {
    "excel.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "european.csv": f"sep=;\n{EUROPEAN};;;;;\n;;;;;\n",
    "pipes.TSV": TABLE.to_csv(index=False, sep="|", quoting=1, na_rep="NA"),
    "spaced.csv": TABLE.to_csv(index=False, sep="|", quoting=1).replace("|", ", "),
    "title.csv": f"# Exported: today\nCustomers, 2024,,,,\n\n,Figures,,Details,,\n{CLEAN}",
    "units.csv": f"{HEADER}\n,EUR,years,,,\n{FIRST}\n   \n\n{REST}",
    "totals.csv": f"{CLEAN}Total,{TOTAL},,,,\n\nSource: the bank's own books\n",
    "joined.csv": f"{HEADER}\n{FIRST}\n{HEADER}\n{REST}",
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "r.tsv": TABLE.to_csv(sep="\t", index_label=False),
    "r.txt": TABLE.to_csv(sep=" ", index=False, na_rep="NA"),
    "groups.csv": f"Who,Money,Years,What,When,Outcome\n{CLEAN}",
    "labels.csv": f"{HEADER}\nWho,Money,Years,What,When,Outcome\n{FIRST}\n{REST}",
    "qualtrics.csv": "\n".join(
        [HEADER, "A?,B?,C?,D?,E?,F?", ",".join(6 * [QUALTRICS]), FIRST, REST]
    ),
    "binary.parquet": TABLE.assign(shape=[bytes([255, row]) for row in range(120)]),
    "index.csv": TABLE.to_csv(),
    "slips.csv": CLEAN.replace(",Basic,", ", basic. ,", 1).replace("Yes\n", "YES\n", 1),
    "typed.parquet": TABLE.astype({"Plan": "category", "Age": "Int64", "Joined": "datetime64[s]"}),
    "book.xlsx": TABLE.astype({"Joined": "datetime64[s]"}),
    "text.xlsx": TABLE.astype("str").fillna("n/a"),
}


def assert_same_splits(path, clean, *more, **options):
    messy, expected = trial_for(words_for(path, *more, **options)), trial_for(words_for(clean))
    for part in ("train", "test"):
        assert_array_equal(getattr(messy.data, part).x, getattr(expected.data, part).x)
        assert_array_equal(getattr(messy.data, part).actual, getattr(expected.data, part).actual)


def test_the_clean_file(tmp_path):
    trial = trial_for(words_for(saved(tmp_path, CLEAN), "preprocess.scale=none"))
    dates, plans = ("days", "month", "weekday"), ("Basic", "Größe, XL", "Plus")
    assert trial.data.inputs == [
        *("Balance (€)", "Age", *(f"Joined_{x}" for x in dates), *(f"Plan_{x}" for x in plans))
    ]
    assert_array_equal(trial.data.test.x[:, 0], TABLE["Balance (€)"][trial.data.test.rows])


@pytest.mark.parametrize("name", MESSY_FILES)
@pytest.mark.slow
def test_a_messy_file_gives_the_same_data_as_the_clean_one(name, tmp_path):
    assert_same_splits(saved(tmp_path, MESSY_FILES[name], name), saved(tmp_path, CLEAN))


def test_skipped_rows_and_the_encoding_are_reported(tmp_path):
    expected = {
        "title.csv": 'Skipped 3 lines above the table, starting with "# Exported: today" in line 1',
        "units.csv": 'a row of units or labels, starting with "EUR" in line 2',
        "totals.csv": "the totals in line 122",
        "windows.csv": "Read as cp1252",
    }
    for name, line in expected.items():
        assert line in printed_decisions(examples_of(saved(tmp_path, MESSY_FILES[name], name)))


def test_without_a_header_columns_are_numbered(tmp_path):
    path = saved(tmp_path, EUROPEAN.partition("\n")[2], "bare.csv")
    assert_same_splits(path, saved(tmp_path, CLEAN), target="5")
    assert len(examples_of(path, "dataset.drop=[1,2]", target="5").layout.columns) == 2
    with pytest.raises(BadInput, match=r"numbered from 0 to 5.*dataset.header=true"):
        examples_of(path)


@pytest.mark.parametrize(
    ("text", "wanted", "names", "rows"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", "b", "a b", 2),
        ("1,5;2,5\n3,5;4,5\n", "1", "0 1", 2),
        ("cap,odor,class\nx,p,e\nb,a,p\nx,a,e\n", "class", "cap odor class", 3),
        ("x,p,e\nb,a,p\nx,a,e\nb,p,e\n", "2", "0 1 2", 4),
        ("land,2019,2020\nA,1,2\nB,3,4\n", "2020", "land 2019 2020", 2),
        ("0,1,2\n5,6,7\n8,9,1\n", "2", "0 1 2", 2),
        ("5,?,7\n8,9,1\n2,3,4\n", "2", "0 1 2", 3),
        ("a,b,c\n,,x\n1,2,y\n3,4,x\n5,6,y\n", "c", "a b c", 4),
        ("a,b\n,\n1,2\n,\n", "a", "a b", 2),
        ('a,b\n5" disk,"two\n\nlines"\nTotal,gas\n', "a", "a b", 2),
        ("a\n1\n\n2\n\n", "a", "a", 3),
        ("x,z,c\nn.d.,,green\n1,2,red\n2,3,red\n3,4,red\n4,5,red\n", "c", "x z c", 5),
        ("c,x,z\nred,1,2\nred,1,3\nTotal,3,4\ndark blue,,\n", "c", "c x z", 4),
        ("a,b,y\nb,a,n\na,b,y\nc,c,n\n", "y", "a b y", 3),
        ("?,?,u\n1,2,u\n3,4,v\n", "2", "0 1 2", 3),
        ("# made by x, y, z\nx,y\n1,2\n3,4\n", "y", "x y", 2),
        ('a\tb\n"Big" one\t1\n"x" \t2\n', "b", "a b", 2),
        ("Survey\n,a,b\nx,1,2\ny,3,4\n", "b", "Unnamed: 0 a b", 2),
        ("a,,c\n1,x,2\n3,y,4\n5,x,6\n", "c", "a Unnamed: 1 c", 3),
        (" 1  2.5 a\n 3 14.5 b\n10  1.5 a\n", "2", "0 1 2", 3),
    ],
)
def test_the_header_and_the_rows(text, wanted, names, rows, tmp_path):
    frame = read_file(saved(tmp_path, text), ReadOptions(), ExpectedColumns([wanted])).frame
    assert (" ".join(frame), len(frame)) == (names, rows)


def test_the_sheet_is_the_one_with_the_target_or_the_one_named(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"column": TABLE.columns, "means": "-"}).to_excel(book, sheet_name="Read me")
        TABLE.to_excel(book, sheet_name="2024", index=False, startrow=2, startcol=1)
        TABLE[:50].to_excel(book, sheet_name="Q1 (old)", index=False)
    assert_same_splits(path, saved(tmp_path, CLEAN))
    assert "book.xlsx, sheet 2024: 120 rows" in printed_decisions(examples_of(path))
    assert len(examples_of(path, "dataset.sheet=Q1 (old)").actual) == 50
    with pytest.raises(BadInput, match=r"no sheet 2025\. Did you mean 2024"):
        examples_of(path, "dataset.sheet=2025")


def test_skip_header_and_separator_options(tmp_path):
    path = saved(tmp_path, "a;b\nx,y\n1;2,3\n4;5,6\n")
    options = ReadOptions(separator="comma", skip=[1, 3], header=False)
    assert read_file(path, options, ExpectedColumns([])).frame.to_numpy().tolist() == [
        ["x", "y"],
        ["4;5", "6"],
    ]


@pytest.mark.parametrize("word", ["Łódź", "ÅÄÖ", "é", "±½µ²"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_is_never_detected_as_another_encoding(word, encoding, tmp_path):
    text = "id,city,v\n" + "".join(f"{row * 7919:x},{word},0.{row}\n" for row in range(400))
    file = read_file(saved(tmp_path, text.encode(encoding)), ReadOptions(), ExpectedColumns(["v"]))
    assert (list(file.frame), set(file.frame.city), file.notes) == (["id", "city", "v"], {word}, [])


def test_the_encoding_option(tmp_path):
    path = saved(tmp_path, CLEAN.replace("Plus", "Łódź").encode("cp1250"))
    assert "Łódź" in set(examples_of(path, "dataset.encoding=cp1250").features.Plan)


BAD_FILES = {
    "empty.csv": ("", "empty.csv is empty."),
    "blank.csv": ("\n ,,\n", "blank.csv is empty."),
    "header.csv": (HEADER, "has a header, but no rows"),
    "misspelt.csv": (CLEAN.replace("Churn", "Churned"), "Did you mean Churned?"),
    "one.csv": (TABLE.assign(Churn="No"), 'only one value, "No"'),
    "few.csv": (TABLE[:6], "Too few rows: Churn has a value in 6 rows"),
    "twice.csv": (CLEAN.replace("Plan", "Age"), "columns 3 and 4 are both named Age"),
    "inf.csv": (f"{CLEAN}C1,-inf,3,Plus,,No", '(€) has "-inf" in line 122, which is infinite'),
    "inf.parquet": (TABLE.assign(Churn=float("inf")), "which is infinite"),
    "wide.csv": (f"{CLEAN}C1,1,234.5,3,Plus,,No", "Line 122 of wide.csv has 7 cells"),
    "quote.csv": (f'{HEADER}\n{FIRST}\nC1,1,3,"Plus,,No\n{REST}', "Line 3 of quote.csv has a"),
    "words.csv": (TABLE.assign(Churn=["high", *range(119)]), '"high" in line 2, which is not a'),
    "names.csv": (TABLE.assign(Churn=TABLE["customer id"]), "120 classes in 120 rows"),
    "dates.csv": (TABLE.assign(Churn=TABLE.Joined), "holds dates"),
    "only.csv": (
        TABLE[["customer id", "Churn"]],
        "no column to learn from. Dropped columns: custom",
    ),
    "fake.xlsx": (CLEAN, "Can't read"),
    "fake.parquet": (CLEAN, "Can't read"),
    "binary.csv": (bytes(range(256)) * 9, "is not text"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_message_and_status_2(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert main(words_for(saved(tmp_path, BAD_FILES[name][0], name), "impl=scratch")) == 2
    [message] = capsys.readouterr().err.splitlines()
    assert BAD_FILES[name][1] in message
    assert not (tmp_path / "results/runs").exists()


def test_sizes_are_refused_before_they_are_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(10**9 + 1)
    saved(tmp_path, ",".join(map("x{}".format, range(25_001))), "wide.csv")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "Churn", "stray"
    book.save(tmp_path / "stray.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = 2 * 10**9
    for name, cause in {
        "huge.csv": "1,000,000,001 bytes",
        "wide.csv": "25,001 columns",
        "stray.xlsx": "17,179,869,184 cells",
        "packed.xlsx": "2,000,000,000 bytes",
    }.items():
        with pytest.raises(BadInput, match=f"{cause}, and the limit is"):
            examples_of(tmp_path / name)


def test_an_encoded_table_or_a_network_too_large_is_refused_before_it_is_made(
    tmp_path, monkeypatch
):
    monkeypatch.delattr("lockstep.models.encoding.TableEncoding.transform")
    path = saved(tmp_path, CLEAN)
    with pytest.raises(BadInput, match="20,000,001 parameters"):
        examples_of(path, "model.hidden=[2000000]")
    monkeypatch.setattr("lockstep.data.prepare.MAX_VALUES", 1000)
    with pytest.raises(BadInput, match="With 120 rows and 8 inputs"):
        examples_of(path)


TYPED = ["größe", "price (usd)", "a[0]", "year=2020", "007", "1e3", "true", "it's", ">50K", "?"]
TYPED += ["${x}", "C:\\new\\", "a, b", '5" disk', "#1 {x}", "~a"]


@pytest.mark.parametrize("text", TYPED)
def test_names_and_paths_as_people_type_them(text, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    item = f'"{text}"' if "," in text else text
    words = words_for(f"~/{text}.csv", f"dataset.drop=[x (a, b), {item}]", target=text)
    dataset = config_for(words).dataset
    assert (dataset.path, dataset.target) == (f"{tmp_path}/{text}.csv", text)
    assert dataset.drop == ["x (a, b)", text]


def test_in_a_sweep_commas_separate_the_values():
    words = words_for("a (1).csv,ö.csv", "dataset.drop=[],[x y,z]", target="'a, b'")
    result = [config.dataset for config in Command(words, sweep=True).configs]
    assert [(item.name, item.target, item.drop) for item in result] == [
        (name, "a, b", drop) for name in ("a_1", "ö") for drop in ([], ["x y", "z"])
    ]
