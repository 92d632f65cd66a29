import csv
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from whyproof import WhyproofError
from whyproof.batch.output import check_outputs, write_tables

TEXTS = ["=1+1", "+x", "-x", "@a", "\t=1", " =1", "-1+1", "-1.5", "-1/3", 'a,"b"\n', "Größe", None]
TABLE = pa.table(
    {
        "=name": TEXTS,
        "number": [-0.1 / 3 * at for at in range(len(TEXTS) - 1)] + [None],
        "set": [["=a", "b"]] * (len(TEXTS) - 1) + [None],
        "flag": [True] * (len(TEXTS) - 1) + [None],
    }
)


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    write_tables(tmp_path / "out.csv", [TABLE[:5], TABLE[5:]])
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "number", "set", "flag"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in TEXTS[:7]), *TEXTS[7:-1], ""]
    assert [float(row[1]) for row in rows[:-1]] == TABLE["number"].to_pylist()[:-1]
    assert (rows[0][2:], rows[-1]) == (["'=a, b", "true"], [""] * 4)


def test_json_lines_and_parquet_hold_the_values_unchanged(tmp_path):
    for name in "out.jsonl", "out.parquet":
        write_tables(tmp_path / name, [TABLE[:5], TABLE[5:5], TABLE[5:]])
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == TABLE.to_pylist()
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == TABLE.to_pylist()


def test_an_output_is_never_an_input_under_another_name(tmp_path):
    data = tmp_path / "data.csv"
    data.touch()
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    for name in "soft.csv", "hard.csv", f"../{tmp_path.name}/data.csv":
        with pytest.raises(WhyproofError, match="is also an input"):
            check_outputs([tmp_path / name], [data])
    with pytest.raises(WhyproofError, match="is also another output"):
        check_outputs([tmp_path / "new.csv"] * 2, [data])
