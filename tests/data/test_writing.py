import csv

import numpy as np
import openpyxl
import pytest

import funkrec as fr
from funkrec.cli.output import emit
from funkrec.data import writing
from funkrec.files.reading import read_pairs

HARMLESS = ["-x7_Qa", "@ann", "+4917", "-1.5", "007", "-été", "'tis", "<r>&</r>"]
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "=A1", "'=A1", "'-x7"]
IDS = np.array(HARMLESS + FORMULAS, object)


def test_csv_defuses_only_what_could_run_and_reads_back(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.warns(fr.DataWarning, match=f"before {2 * len(FORMULAS)} cell"):
        emit([{"user": np.arange(len(IDS)), "item": IDS, "title": IDS}], path=path)
    with path.open(encoding="utf-8") as file:
        written = [row["item"] for row in csv.DictReader(file)]
    assert written == HARMLESS + ["'" + text for text in FORMULAS]
    assert fr.read_ratings(path).items.tolist() == IDS.tolist()
    assert next(read_pairs(path, False))[1].to_pylist() == IDS.tolist()
    assert fr.read_items(path).titles(IDS).tolist() == IDS.tolist()


@pytest.mark.filterwarnings("error")
def test_a_spreadsheet_has_text_cells(tmp_path):
    path, users = tmp_path / "out.xlsx", 10**17 + np.arange(len(IDS))
    columns = {"user": users, "item": IDS, "score": np.full(len(IDS), 0.1, np.float32)}
    emit(
        [{name: column[at] for name, column in columns.items()} for at in np.s_[:3, 3:]], path=path
    )
    header, *rows = openpyxl.load_workbook(path).active.rows
    assert [cell.value for cell in header] == list(columns)
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"ssn"}
    expected = [[str(user), item, 0.1] for user, item in zip(users, IDS, strict=True)]
    assert [[cell.value for cell in row] for row in rows] == expected
    again = fr.read_ratings(path)
    assert (again.users.tolist(), again.items.tolist()) == (users.tolist(), IDS.tolist())


def test_too_many_rows_for_a_sheet(tmp_path):
    with pytest.raises(ValueError, match=r"only 1,048,575 rows.*\.parquet"):
        emit([{"item": np.arange(writing.SHEET_ROWS + 1)}], path=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
