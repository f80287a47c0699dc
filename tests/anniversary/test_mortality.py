"""Mortality files as they are published, and the rules that choose a policy's table and rate. The rates are made up."""

import re
import tomllib
from datetime import date

import pytest

from engine.anniversary.plans.life_table import MortalityFile
from engine.anniversary.rules.mortality.reading import read_mortality
from engine.errors import Refusal
from tests.support.company import CUT_OVER, policy, product

ULTIMATE = {42: 0.3, 43: 0.4, 44: 1}
SELECT = {40: {1: 0.1, 2: 0.2}, 41: {1: 0.15, 2: 0.25}}


def part(rates, axes=("Age",), about="", scaling=0):
    def cells(by_place):
        if isinstance(next(iter(by_place.values())), dict):
            return "".join(f'<Axis t="{place}">{cells(each)}</Axis>' for place, each in by_place.items())
        return "<Axis>" + "".join(f'<Y t="{place}">{rate}</Y>' for place, rate in by_place.items()) + "</Axis>"

    meta = "".join(f"<AxisDef><AxisName>{name}</AxisName></AxisDef>" for name in axes)
    meta += f"<ScalingFactor>{scaling}</ScalingFactor><TableDescription>{about}</TableDescription>"
    return f"<Table><MetaData>{meta}</MetaData><Values>{cells(rates)}</Values></Table>"


def select(rates=SELECT, about=""):
    return part(rates, ("Age", "Duration"), about)


def xtbml(*parts, content="Insured Lives Mortality", name="Made up"):
    head = f"<ContentType>{content}</ContentType><TableName>{name}</TableName>"
    return f"\ufeff<XTbML><ContentClassification>{head}</ContentClassification>{''.join(parts)}</XTbML>"


def download(content="CSO / CET"):
    axes = '"Row, Column (if applicable)->AxisName:"'
    return (
        f'Table Name:,"Made up – “twice”, ANB",\r\nContent Type:,{content},\r\n\r\n'
        f"Table # ,1,\r\nScaling Factor:,0,\r\n{axes},Age,Duration\r\n\r\n"
        "Row\\Column,1,2\r\n39,,0.1\r\n40,0.1,0.2\r\n\r\n"
        f"Table # ,2,\r\nScaling Factor:,0,\r\n{axes},Age,\r\n\r\nRow\\Column,1,\r\n42,0.3,\r\n43,4E-01,\r\n"
    )


def read(folder, name, content, **keys):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_mortality(MortalityFile(file=name, **keys), folder)


def from_forty(table):
    return [rate and float(rate) for rate in (table.rate(40, year) for year in range(4))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.xml", xtbml(select(), part(ULTIMATE))),
        ("t.xml", xtbml(select({40: {0: 0.1, 1: 0.2}}), part(ULTIMATE))),
        ("t.xml", xtbml(select({39: {1: "", 2: 0.1}}), select(), part(ULTIMATE, ("Age", "Duration")))),
        ("t.xml", xtbml(select({40: {1: 0.1, 2: 0.9}, 41: {1: 0.9, 2: 0.2}}, "values of q[x-t]+t"), part(ULTIMATE))),
        ("t.xml", xtbml(part({40: 0.1}, about="Select Age"), part({41: 0.2} | ULTIMATE, about="Ultimate Age"))),
        ("t.csv", download().encode("cp1252")),
        ("t.csv", download().encode("utf-8-sig")),
        ("t.csv", download().replace(",", ";").replace("0.", "0,")),
    ],
    ids=range(8),
)
def test_select_and_ultimate(tmp_path, name, content):
    assert from_forty(read(tmp_path, name, content)) == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "t.xml",
            xtbml(part(ULTIMATE), content="Termination Voluntary"),
            '"Termination Voluntary", and not of mortality',
        ),
        ("t.xml", xtbml(part(ULTIMATE), content="Projection Scale"), "not of mortality"),
        ("t.csv", download("Claim Incidence"), "not of mortality"),
        ("t.xml", xtbml(part(ULTIMATE), name="Adjustment Factors"), "not rates of death"),
        ("t.xml", xtbml(part({1: 0.1, 2: 0.2}, ("Duration",))), "by Duration"),
        ("t.xml", xtbml(part({40: {2020: 0.1, 2021: 0.1}}, ("Age", "Year"))), "by Age and Year"),
        ("t.xml", xtbml(select()), "no ultimate rates"),
        ("t.xml", xtbml(part({40: 0.1, 45: 0.2, 50: 0.3})), "every 5 years"),
        ("t.xml", xtbml(part({40: "NaN"})), "not a number"),
        ("t.xml", "<XTbML>", "cannot be read as XTbML"),
        ("t.csv", "age,qx\n40,0.1\n40,0.1\n", "age 40 twice"),
        ("t.csv", "age,qx\n40,x\n", "row 2, column qx"),
        ("t.csv", "40,0.1\n41,0.2\n", "header row"),
    ],
    ids=range(13),
)
def test_what_is_no_table_of_mortality_by_age_is_refused(tmp_path, name, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("name", "content", "rate"),
    [
        ("t.csv", "Yaş;Ölüm qx\n49;0,1\n".encode("cp1254"), 0.1),
        ("t.csv", "age,lx,qx male\n49,100,0.1\n", 0.1),
        ("t.csv", "age,qx\n49,100\n50,120\n", 0.1),
        ("t.csv", "yaş;lx\n49;1000000\n50;900000\n51;0\n", 0.1),
        ("t.csv", "x,lx\n49,1000\n50,900\n51,0\n", 0.1),
        ("t.xml", xtbml(part({49: 100}, scaling=3)), 0.1),
        ("t.xml", xtbml(part({48: 0, 49: 0.1, 50: 1}), part(ULTIMATE)), 0.1),
    ],
    ids=range(7),
)
def test_following_a_refusals_advice_reads_the_file(tmp_path, name, content, rate):
    keys = {}
    for _ in range(3):
        try:
            table = read(tmp_path, name, content, **keys)
        except Refusal as refusal:
            keys = tomllib.loads("a = " + re.search(r"\{ file.*?\}", str(refusal))[0])["a"]
            del keys["file"]
    assert (bool(keys), float(table.rate(40, 9))) == (True, rate)


def test_ultimate_rates_that_stand_by_age_at_issue_must_be_named_so(tmp_path):
    def rate(age):
        return 1.2 ** (age - 40) / 1000

    rows = {age: {year + 1: rate(age + year) for year in range(9)} for age in range(40, 60)}
    content = xtbml(select(rows), part({age: rate(age + 9) for age in rows}))
    with pytest.raises(Refusal, match='ultimate_by = "issue_age"'):
        read(tmp_path, "t.xml", content)
    assert float(read(tmp_path, "t.xml", content, ultimate_by="issue_age").rate(40, 9)) == pytest.approx(rate(49))


def term(policy_id, **columns):
    """Three years' cover for one premium, with two of them left."""
    return policy(policy_id, **{"issue_date": "2024-03-12", "term_years": 3, "premium_years": 1} | columns)


def test_the_first_rule_that_matches_gives_the_table_and_the_generation_gives_the_rate(lite):
    lite.write("select.xml", xtbml(select(), part(ULTIMATE)))
    lite.write("flat.csv", "age,qx\n40,0.5\n41,0.5\n42,0.5\n")
    rules = [{"sex": ["F", "K"], "smoker": False, "table": "select.xml"}, {"issue_age": 40, "table": "flat.csv"}]
    interest = [{"issued_from": date(2000, 1, 1), "rate": 0}, {"issued_from": date(2024, 3, 13), "rate": 0.25}]
    lite.configure(product("term", mortality=rules, interest=interest, bonus_rate=0))
    report = lite.load(
        term("F", sex="f", smoker="FALSE"),
        term("M", sex="M", smoker="false"),
        term("NEW", issue_date="2024-03-13", smoker="false"),
    )
    assert report["remarks"] == {
        "with no sex, valued on flat.csv": 1,
        'with sex "M", valued on flat.csv': 1,
        'with smoker "false", valued on flat.csv': 2,
    }
    lite.run("--to", "2025-03-13")
    reserves = {key: row["reserve"] for key, row in lite.anniversaries().items()}
    assert reserves == {"F": "44000.00", "M": "75000.00", "NEW": "56000.00"}  # 0.2 + 0.8 × 0.3; and 0.4 + 0.16
    changed = lite.load(term("F", sex="M", smoker="false"), as_of="2025-03-14")
    assert 'with sex "M", valued on flat.csv' in changed["remarks"]
    for bad, cause in (
        (term("X", issue_age=41, sex="?"), "no mortality rule"),
        (term("X", issue_date="1999-03-12", term_years=30), "no interest rate"),
    ):
        assert cause in lite.refusal("policy", "import", lite.write_rows("x.csv", [bad]), "--as-of", CUT_OVER)


def test_an_import_says_which_policies_its_table_cannot_value(lite):
    lite.write("select.xml", xtbml(select(), part(ULTIMATE)))
    lite.configure(product("term", mortality="select.xml"))
    rows = [term("A"), term("OLD", issue_age=42), term("GIVEN", issue_age=42, opening_reserve=5)]
    said = lite.vade("policy", "import", lite.write_rows("b.csv", rows), "--as-of", CUT_OVER).out
    assert "2 policies cannot be valued" in said
    assert "OLD, no select mortality rate for age 42 at issue" in said
    assert said.split("\n")[2].endswith("not known")
