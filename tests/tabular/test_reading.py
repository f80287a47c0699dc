"""Policy files as people save them."""

import zipfile
from datetime import datetime

import openpyxl
import pytest

from engine.tabular import grids
from tests.support.company import CUT_OVER

HEADER = "policy_id,product,jurisdiction,issue_date,issue_age,term_years,sum_assured,holder_name"
ONE, TWO = "007,plan,TR,2019-05-23,41,15,250000.75,Çağrı Şen", "008,plan,TR,2021-02-03,29,10,12000.00,İnci Ün"
CLEAN = f"{HEADER}\n{ONE}\n{TWO}\n"
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = [("007", "2019-05-23", "250000.75", "Çağrı Şen"), ("008", "2021-02-03", "12000.00", "İnci Ün")]


def changed(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def dated(first, second):
    return changed(CLEAN, "2019-05-23", first, "2021-02-03", second)


def priced(first, second):
    return changed(SEMICOLONS, "250000.75", first, "12000.00", second)


def load(co, content, *options, name="book.csv", status=0):
    file = co.write(name, content) if content is not None else name
    return co.vade("policy", "import", file, "--as-of", CUT_OVER, *options, status=status)


def book(co):
    return [
        (row["policy_id"], row["issue_date"], row["sum_assured"], row["holder_name"]) for row in co.export("policies")
    ]


SAME = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title, details and blank rows": f"Portföy, Mart\nExported;by;someone\n\n{HEADER}\n{ONE}\n,,,,,,,\n   \n{TWO}\n\n",
    "header in words": CLEAN.replace(HEADER, HEADER.replace("_", " ").title()),
    "turkish capitals": CLEAN.replace(HEADER, HEADER.replace("i", "İ").upper()),
    "spaces and trailing separators": CLEAN.replace(",", ", ").replace("\n", ",\n"),
    "blanks after a closing quote": changed(CLEAN, "007,", '"007" ,', "Çağrı Şen", ' "Çağrı Şen" \t'),
    "keyword case": changed(CLEAN, "plan,TR", "Plan,tr"),
    "decomposed accents": changed(CLEAN, "Ü", "U\u0308"),
    "no-break space": changed(CLEAN, "ı Ş", "ı\u00a0Ş"),
    "day first": dated("23/05/2019", "03/02/2021"),
    "month first": dated("5/23/2019", "2/3/2021"),
    "dots": dated("2019-05-23", "3.02.2021"),
    "month names": dated("23 Mayıs 2019", '"Feb 3, 2021"'),
    "midnight": dated("2019-05-23 00:00:00", "20210203"),
    "decimal comma": priced("250.000,75", "12.000"),
    "thousands commas": priced("250,000.75", "12,000"),
    "thousands spaces": priced("250\u00a0000,75", "12 000"),
    "exponent": priced("2.5000075E+05", "1.2e4"),
    "whole numbers with a point": changed(CLEAN, ",41,15,", ",41.0,15.0,"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_gives_the_same_book_as_a_clean_file(lite, text):
    load(lite, text)
    assert book(lite) == EXPECTED


REFUSED = {
    "ambiguous dates": (dated("05/06/2019", "03/02/2021"), "--date-order"),
    "dates both ways": (dated("23/05/2019", "03/02/2021") + "009,plan,TR,05/23/2019,1,1,1,x\n", "--date-order"),
    "ambiguous numbers": (priced("250.000", "12.000"), "Pass --decimal point or"),
    "two-digit year": (dated("23.05.19", "2021-02-03"), "century"),
    "serial date": (dated("43608", "2021-02-03"), "format the column as dates"),
    "no such date": (dated("2019-05-23", "2021-02-29"), 'row 3, column issue_date, value "2021-02-29"'),
    "not a number": (priced("NaN", "#N/A"), 'row 3, column sum_assured, value "#N/A"'),
    "too many decimals": (priced("250000.755", "1"), "2 decimal places"),
    "negative": (priced("-5", "1"), "negative"),
    "huge": (priced("1e99", "1"), "must be below"),
    "rounded id": (changed(CLEAN, "007", "1.23457E+11"), "format the column as text"),
    "repeated id": (changed(CLEAN, "008", "007"), "in row 2 too"),
    "unquoted separator": (changed(CLEAN, "Çağrı Şen", "Şen, Çağrı"), "beyond the last column"),
    "cut short": (CLEAN[:-20], "of the header's 8 cells"),
    "open quote": (changed(CLEAN, "Çağrı", '"Çağrı'), "quotation mark"),
    "totals": (CLEAN + "Toplam,,,,,,262000.75,\n", "row 4: it is a row of totals"),
    "repeated column": (changed(CLEAN, "holder_name", "Sum Assured"), "two columns are called sum_assured"),
    "missing column": (changed(CLEAN, "issue_age", "age"), "--map issue_age=THEIRS"),
    "no header": (f"{ONE}\n", "--map policy_id=THEIRS"),
    "header only": (HEADER, "no policies"),
    "empty": ("", "is empty"),
    "windows turkish": (CLEAN.encode("cp1254"), "--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding"),
    "long cell": (changed(CLEAN, "İnci", "x" * 10_001), "limit of 10,000"),
    "long line": (CLEAN + "x" * 2_000_000, "limit of 1,000,000"),
    "many columns": (CLEAN.replace(HEADER, HEADER + "".join(f",c{n}" for n in range(600))), "limit of 500"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_is_refused_with_its_cause(lite, content, cause):
    assert cause in load(lite, content, status=2).err
    assert book(lite) == []


def test_options_settle_what_is_ambiguous(lite):
    text = changed(priced("250.000", "12.000"), "2019-05-23", "05/06/2019", "2021-02-03", "03/02/2021")
    load(lite, text.encode("cp1254"), "--encoding", "cp1254", "--decimal", "comma", "--date-order", "mdy")
    assert [row[1:3] for row in book(lite)] == [("2019-05-06", "250000.00"), ("2021-03-02", "12000.00")]


def test_map_and_set(lite):
    text = "Poliçe No;Başlangıç;issue_age;term_years;Bedel;holder_name;Acente Kodu\n"
    text += "007;23.05.2019;41;15;250.000,75;Çağrı Şen;A1\n"
    names = "policy_id=poliçe no", "issue_date=BAŞLANGIÇ", "sum_assured=Bedel"
    options = [word for name in names for word in ("--map", name)]
    shown = load(
        lite, text, *options, "--set", "product=plan", "--set", "jurisdiction=TR", "--set", "premium=99.50"
    ).out
    assert book(lite) == EXPECTED[:1]
    assert (lite.policies()["007"]["premium"], lite.policies()["007"]["extra"]) == ("99.50", {"acente_kodu": "A1"})
    assert "acente_kodu" in shown
    assert "1 policy with no paid_to" in shown


def test_only_the_first_twenty_faults_are_named(lite):
    rows = "".join(f"P{n},plan,TR,never,1,1,1,x\n" for n in range(50))
    message = load(lite, f"{HEADER}\n{rows}", status=2).err
    assert [line.split(",")[0].strip() for line in message.split("\n")[1:21]] == [f"row {n}" for n in range(2, 22)]
    assert "row 22" not in message


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes only"])
    sheet = workbook.create_sheet("Book")
    sheet.append(["Portföy"])
    sheet.append([*HEADER.split(","), "paid_to"])
    sheet.append([7, "plan", "TR", datetime(2019, 5, 23), 41, 15, 250000.74999999997, "Çağrı Şen"])
    sheet.append(["008", "plan", "TR", "03.02.2021", "29", 10.0, 12000, "İnci Ün"])
    sheet["A3"].number_format = "000"
    return workbook


def test_a_workbook_is_read_as_it_is_shown(lite, workbook):
    workbook.save(lite.folder / "book.xlsx")
    load(lite, None, name="book.xlsx")
    assert book(lite) == EXPECTED


def test_an_error_cell_is_not_a_blank(lite, workbook):
    workbook["Book"]["I3"] = "#N/A"
    workbook.save(lite.folder / "book.xlsx")
    assert 'row 3, column paid_to, value "#N/A"' in load(lite, None, name="book.xlsx", status=2).err


def test_a_number_too_large_for_its_date_format_is_one_bad_cell(lite, workbook):
    workbook["Book"]["I3"] = 20260312
    workbook["Book"]["I3"].number_format = "yyyy-mm-dd"
    workbook.save(lite.folder / "book.xlsx")
    assert 'row 3, column paid_to, value "#VALUE!"' in load(lite, None, name="book.xlsx", status=2).err


def test_two_tables_in_a_workbook_need_a_choice(lite, workbook):
    workbook.copy_worksheet(workbook["Book"])
    workbook.save(lite.folder / "book.xlsx")
    assert "--sheet" in load(lite, None, name="book.xlsx", status=2).err
    load(lite, None, "--sheet", "Book", name="book.xlsx")
    assert book(lite) == EXPECTED


def test_a_text_file_named_xlsx_is_refused(lite):
    assert "not a workbook" in load(lite, CLEAN, name="book.xlsx", status=2).err


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('"a ""b"" , c" ,5" ,"d"\n', ['a "b" , c', '5"', "d"]),
        ('"one\n""two"" ,\nthree" ,"" \r\n', ['one\n"two" ,\nthree', ""]),
    ],
)
def test_only_the_blanks_after_a_closing_quote_are_dropped(tmp_path, text, cells):
    (file := tmp_path / "a.csv").write_bytes(text.encode() * 2)
    assert list(grids.candidates(file, "utf-8", None)[0].rows()) == [(1, cells), (2, cells)]


def filtered(co, **how):
    workbook = openpyxl.Workbook()
    for row in CLEAN.splitlines():
        workbook.active.append(row.split(","))
    workbook.active.row_dimensions[9].hidden = True  # an empty one hides nothing
    for name, value in how.items():
        setattr(workbook.active.row_dimensions[2], name, value)
    workbook.save(co.folder / "book.xlsx")


@pytest.mark.parametrize(("choice", "expected"), [("skip", EXPECTED[1:]), ("keep", EXPECTED)])
def test_a_workbooks_hidden_rows_need_the_operators_word(lite, choice, expected):
    filtered(lite)
    load(lite, None, "--dry-run", name="book.xlsx")
    filtered(lite, hidden=True)
    assert "starting with row 2" in load(lite, None, "--skip-bad", name="book.xlsx", status=2).err
    load(lite, None, "--hidden-rows", choice, name="book.xlsx")
    assert book(lite) == expected


def test_a_strict_workbook_is_named(lite):
    filtered(lite)
    with zipfile.ZipFile(lite.folder / "book.xlsx") as usual, zipfile.ZipFile(lite.folder / "s.xlsx", "w") as strict:
        for name in usual.namelist():
            strict.writestr(
                name,
                usual.read(name).replace(
                    b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
                ),
            )
    assert "Strict Open XML" in load(lite, None, name="s.xlsx", status=2).err
