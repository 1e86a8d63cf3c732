"""Parquet, Excel, SPSS and Stata, checked by reading the output with other libraries."""

import datetime as dt
import sys
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from impugan import ImpuganError, ImpuganWarning
from impugan.files import FileSpec, check_fits, check_output, limits, read_table, write_filled, write_table


def forward(table):
    return table.frame.fill_null(strategy="forward")


def test_pandas_gets_its_types_and_index_back_from_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "UInt8"),
            "ratio": pd.array([0.1, float("nan"), 0.3], "float32"),
            "flag": pd.array([True, None, False], "boolean"),
            "grade": pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True),
            "price": [Decimal("1.50"), None, Decimal("2.25")],
            "seen": pd.to_datetime(["2020-03-29", None, "2020-03-30"]).tz_localize("Europe/Paris"),
            "tags": [["a"], ["b", "c"], []],
        },
        index=pd.Index([7, 3, 5], name="row"),
    )
    frame.to_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    assert table.spec.column("grade").levels == ("low", "mid", "high")
    write_filled(table, forward(table), tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), pd.read_parquet(tmp_path / "in.parquet").ffill()
    )
    with pytest.raises(ImpuganError, match="only Parquet can hold the cells of 'tags'"):
        check_fits(table.origin, "out.csv")


def test_the_names_of_partition_folders_become_columns(tmp_path):
    frame = pd.DataFrame({"x": [1.5, None, 2.5], "year": [2020, 2020, 2021]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["year"], index=False)
    assert read_table(tmp_path / "parts").frame.rows() == [(1.5, 2020), (None, 2020), (2.5, 2021)]


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "notes"
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("data")
    rows = [["Survey"], [], ["zip", "label", "ratio", "day"], ["02116", "x", 0.5, dt.date(2020, 3, 4)]]
    for row in [*rows, [None, None, "#N/A", None], ["10001", "b", 2.5, dt.date(2020, 3, 6)]]:
        sheet.append(row)
    sheet["B4"].value, sheet["B4"].data_type = "=SUM(A1)", "s"
    sheet["C4"].value, sheet["C4"].data_type = "0.30000000000000004", "n"
    sheet["C4"].number_format = "0.00"
    sheet["A5"] = "02139"
    book.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def test_a_workbook_comes_back_whole_with_its_fills_tinted(book, tmp_path):
    with pytest.warns(ImpuganWarning, match="Only the sheet 'data' is read, not 'notes'"):
        table = read_table(book)
    assert table.frame.row(0) == ("02116", "=SUM(A1)", 0.1 + 0.2, dt.date(2020, 3, 4))
    with pytest.warns(ImpuganWarning, match="other sheets, 'notes', are copied"):
        write_filled(table, forward(table), tmp_path / "out.xlsx")
    copy = openpyxl.load_workbook(tmp_path / "out.xlsx")
    sheet = copy["data"]
    assert (copy["notes"]["A1"].value, sheet["A1"].value, sheet["C4"].value) == (
        "Read me",
        "Survey",
        0.1 + 0.2,
    )
    assert [cell.value for cell in sheet[5]] == ["02139", "=SUM(A1)", 0.3, dt.datetime(2020, 3, 4)]
    assert (sheet["B4"].data_type, sheet["B5"].data_type, sheet["C5"].number_format) == ("s", "s", "0.00")
    assert [cell.coordinate for row in sheet for cell in row if cell.fill.fill_type] == ["B5", "C5", "D5"]


def test_another_sheet_can_be_chosen(book):
    assert read_table(book, file=FileSpec(sheet="notes")).frame.columns == ["Read me"]
    with pytest.raises(ImpuganError, match="Unknown sheet 'date'. Did you mean 'data'"):
        read_table(book, file=FileSpec(sheet="date"))


def test_a_new_workbook_keeps_text_as_text_and_numbers_exact(tmp_path):
    texts = ["=SUM(A1)", "{=A1}", "<r>&</r>", "mailto:a", " 007 ", "a_x0020_b", "two\r\nlines"]
    numbers = [0.1 + 0.2, None, 1e-300, -2.0, 1e22, float("inf"), 1 / 3]
    pl.DataFrame({"=A1": texts, "id": [2**60 + 1] * 7, "x": numbers}).write_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    write_filled(table, forward(table), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    labels, ids, values = zip(*sheet.values)
    assert labels[:-1] == ("=A1", *texts[:-1])
    assert ids == ("id", *[str(2**60 + 1)] * 7)
    assert values == ("x", 0.1 + 0.2, 0.1 + 0.2, 1e-300, -2, 1e22, "inf", 1 / 3)
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}
    assert [cell.coordinate for row in sheet for cell in row if cell.fill.fill_type] == ["C3"]
    assert read_table(tmp_path / "out.xlsx").frame["=A1"][-1] == "two\r\nlines"
    with pytest.raises(ImpuganError, match="Write CSV or Parquet"):
        check_fits(table.origin, "long.xlsx", m=2**19)


def test_a_new_workbook_holds_each_type_through_a_stack_of_completions(tmp_path):
    cells = {
        "day": dt.date(1900, 1, 1),
        "seen": dt.datetime(2020, 3, 4, 18, 5, 30),
        "clock": dt.time(18, 5),
        "took": dt.timedelta(hours=30),
        "flag": False,
        "price": Decimal("1.50"),
        "early": dt.datetime(1900, 1, 1, 12),
        "grade": "low",
    }
    frame = pl.DataFrame({name: [cell, None] for name, cell in cells.items()})
    frame.cast({"grade": pl.Categorical}).write_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    write_filled(table, [forward(table)], tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    stored = (cells | {"day": dt.datetime(1900, 1, 1), "early": "1900-01-01 12:00:00.000000"}).values()
    assert list(sheet.values)[1:] == [(0, 1, *stored), (0, 2, *[None] * 8), (1, 1, *stored), (1, 2, *stored)]
    assert {(cell.row, cell.column) for row in sheet for cell in row if cell.fill.fill_type} == {
        (5, column) for column in range(3, 11)
    }


@pytest.mark.parametrize(
    ("cell", "name", "said"),
    [
        ("x" * 32_768, "out.xlsx", "column 'a': a worksheet's cells hold 32,767"),
        *(([1, 2], f"out.{ending}", "only Parquet can hold") for ending in ("csv", "xlsx", "sav")),
    ],
    ids=["long", "csv", "xlsx", "sav"],
)
def test_a_cell_that_a_format_cannot_hold_is_refused(tmp_path, cell, name, said):
    with pytest.raises(ImpuganError, match=said):
        write_table(pl.DataFrame({"a": [cell]}), tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_an_open_document_sheet_is_read(tmp_path):
    def row(*cells):
        typed = [
            f'office:value-type="string"><text:p>{cell}</text:p>'
            if isinstance(cell, str)
            else f'office:value-type="float" office:value="{cell}">'
            for cell in cells
        ]
        body = "".join(f"<table:table-cell {cell}</table:table-cell>" for cell in typed)
        return f"<table:table-row>{body}</table:table-row>"

    rows = row("zip", "x") + row("02116", 0.123456789012345) + row("10001", 2)
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read_table(tmp_path / "in.ods").frame.rows() == [("02116", 0.123456789012345), ("10001", 2.0)]


def test_a_workbook_past_the_limit_on_cells_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active.cell(limits.WORKBOOK_CELLS // 5_000, 6_000).value = "far"
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(ImpuganError, match="limit for this format is 20,000,000"):
        read_table(tmp_path / "in.xlsx")


def test_spss_labels_and_missing_codes_are_honoured_and_survive(tmp_path):
    described = {
        "column_labels": {"sex": "Sex at birth", "pay": "Monthly pay"},
        "variable_value_labels": {"sex": {1.0: "Male", 2.0: "Female", 9.0: "Refused"}, "pay": {0.0: "None"}},
        "missing_ranges": {"sex": [9.0], "pay": [{"lo": -9.0, "hi": -1.0}]},
    }
    frame = pd.DataFrame({"sex": [1.0, 9.0, 2.0], "pay": [-8.0, 0.0, 150.5]})
    pyreadstat.write_sav(frame, tmp_path / "in.sav", **described)
    table = read_table(tmp_path / "in.sav")
    assert table.frame.rows() == [(1.0, None), (None, 0.0), (2.0, 150.5)]
    assert (table.spec.column("sex").kind, table.spec.column("pay").kind) == ("category", None)

    write_filled(table, forward(table), tmp_path / "out.sav")
    back, metadata = pyreadstat.read_sav(tmp_path / "out.sav", user_missing=True)
    assert back.to_numpy().tolist() == [[1.0, -8.0], [1.0, 0.0], [2.0, 150.5]]
    assert metadata.missing_ranges == {"sex": [{"lo": 9.0, "hi": 9.0}], "pay": [{"lo": -9.0, "hi": -1.0}]}
    write_filled(table, forward(table), tmp_path / "out.dta")
    for kept in (metadata, pyreadstat.read_dta(tmp_path / "out.dta")[1]):
        assert kept.column_names_to_labels == described["column_labels"]
        assert kept.variable_value_labels == described["variable_value_labels"]
    with pytest.warns(ImpuganWarning, match="can't hold the variable and value labels"):
        write_filled(table, forward(table), tmp_path / "out.csv")


def test_stata_tags_are_gaps_and_survive_where_they_are_not_filled(tmp_path):
    frame = pd.DataFrame({"x": pd.Series(["a", 2.0, "b"], dtype=object)})
    labels = {"x": {"a": "Refused"}}
    pyreadstat.write_dta(
        frame, tmp_path / "in.dta", missing_user_values={"x": ["a", "b"]}, variable_value_labels=labels
    )
    table = read_table(tmp_path / "in.dta")
    assert table.frame["x"].to_list() == [None, 2.0, None]
    write_filled(table, forward(table), tmp_path / "out.dta")
    back, metadata = pyreadstat.read_dta(tmp_path / "out.dta", user_missing=True)
    assert (back["x"].tolist(), metadata.variable_value_labels) == (["a", 2.0, 2.0], labels)


def test_names_that_stata_refuses_become_labels(tmp_path):
    with pytest.warns(ImpuganWarning, match="'pm2_5_1', 'v1st'"):
        write_table(pl.DataFrame({"pm2.5": [1], "1st": [2], "pm2_5": [3]}), tmp_path / "out.dta")
    labels = pyreadstat.read_dta(tmp_path / "out.dta")[1].column_names_to_labels
    assert labels == {"pm2_5_1": "pm2.5", "v1st": "1st", "pm2_5": None}


def test_a_sas_transport_file_is_read(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": [1.5, None], "y": ["a", "b"]}), tmp_path / "in.xpt")
    assert read_table(tmp_path / "in.xpt").frame.rows() == [(1.5, "a"), (None, "b")]


@pytest.mark.parametrize(
    ("modules", "name", "extra"),
    [(["openpyxl", "xlsxwriter"], "a.xlsx", "excel"), (["pyreadstat"], "a.sav", "stats")],
)
def test_a_missing_extra_is_named_for_reading_and_before_writing(tmp_path, monkeypatch, modules, name, extra):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    for use in (read_table, check_output):
        with pytest.raises(ImpuganError, match=rf"pip install .*\[{extra}\]"):
            use(tmp_path / name)
