import io
import time
import zipfile

import openpyxl
import pytest

from tbdask.errors import UsageError
from tbdask.inputs import workbooks
from tbdask.inputs.headings import is_key_heading
from tbdask.inputs.manifest import read_manifest
from tbdask.inputs.sheet_limits import CELLS, COLUMNS, FILE_BYTES, ROWS
from tbdask.inputs.sheets import read_sheet

LAST_ROW = 1_048_576
TABLE = {2: {"scan": "a", "y": "1"}, 3: {"scan": "b", "y": "0"}}


def read(path):
    return read_sheet(path, is_key_heading).to_dict("index")


def write_workbook(path, more_rows=(), merge=None):
    """TABLE, and then rows of XML, which openpyxl would take minutes to write."""
    workbook = openpyxl.Workbook()
    for row in ["scan", "y"], ["a", 1], ["b", 0]:
        workbook.active.append(row)
    workbook.save(small := io.BytesIO())
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            end = f'<mergeCells><mergeCell ref="{merge}"/></mergeCells>' if merge else ""
            rows = f"{''.join(more_rows)}</sheetData>{end}" if "worksheets" in name else ""
            target.writestr(name, source.read(name).decode().replace("</sheetData>", rows))
    return path


@pytest.mark.parametrize(
    "row", ['<row r="{0}"><c r="A{0}" s="0"/><c r="B{0}" s="0"/></row>', '<row r="{0}" s="0" customFormat="1"/>']
)
def test_a_sheet_formatted_to_its_last_row_reads_quickly(tmp_path, row):
    last = f'<row r="{LAST_ROW}"><c r="B{LAST_ROW}"><v>5</v></c><c r="XFD{LAST_ROW}" s="0"/></row>'
    path = write_workbook(tmp_path / "t.xlsx", [*map(row.format, range(4, LAST_ROW)), last], merge=f"A3:A{LAST_ROW}")
    start = time.process_time()
    assert read(path) == TABLE | {LAST_ROW: {"scan": "b", "y": "5"}}
    assert time.process_time() - start < 5


def test_no_value_is_lost_between_the_blocks_of_a_workbook(tmp_path, monkeypatch):
    rows = (
        f'<row r="{n}"><c r="A{n}" s="0"/><c r="B{n}">{f"<v>{n}</v>" if n % 7 == 0 else ""}</c></row>'
        for n in range(4, 200)
    )
    path = write_workbook(tmp_path / "t.xlsx", rows)
    for block_bytes in range(5, 300, 13):
        monkeypatch.setattr(workbooks, "_BLOCK_BYTES", block_bytes)
        assert read(path) == TABLE | {n: {"scan": "", "y": str(n)} for n in range(7, 200, 7)}


def test_the_separators_that_formatting_leaves_in_a_csv_file_count_for_nothing(tmp_path):
    (tmp_path / "t.csv").write_text(
        "".join(f"{row}{',' * 16_382}\n" for row in ("scan,y", "a,1", "b,0")) + ",\n" * LAST_ROW
    )
    assert read(tmp_path / "t.csv") == TABLE


@pytest.mark.parametrize("reader", [read, read_manifest])
@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (ROWS.most + 1, 2, "more than 100,000 rows"),
        (2, COLUMNS.most + 1, "values beyond column 5,000"),
        (CELLS.most // 1000 + 1, 1000, "more than 5,000,000 cells"),
    ],
)
def test_a_table_past_a_limit_is_refused(tmp_path, reader, rows, columns, message):
    (tmp_path / "t.csv").write_text(("1," * columns + "\n") * rows)
    with pytest.raises(UsageError, match=f"t.csv has {message}.*limit for a table"):
        reader(tmp_path / "t.csv")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(FILE_BYTES.most * FILE_BYTES.unit + 1)
    with pytest.raises(UsageError, match="larger than 100 MB"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize(("limit", "message"), [("UNPACKED_BYTES", "1 MB, which"), ("CONTENT_BYTES", "1 MB, not")])
def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(workbooks, limit, getattr(workbooks, limit)._replace(most=1))
    path = write_workbook(tmp_path / "t.xlsx", ["<row><c><v>1</v></c></row>"] * 50_000)
    with pytest.raises(UsageError, match=f"unpacks to more than {message}"):
        read(path)


@pytest.mark.parametrize("row", ["<row>", '<row r="4"><c r="A4" t="s"><v>99</v></c></row>'])
def test_a_damaged_sheet_is_explained(tmp_path, row):
    with pytest.raises(UsageError, match="not a readable Excel workbook"):
        read(write_workbook(tmp_path / "t.xlsx", [row]))
