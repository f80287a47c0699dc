"""An invoice after its issue, and its month."""

from contextlib import chdir

from tests.support.invoices import PERSON, invoices, line, numbers, own, prepare, reach, request, settings
from tests.support.operator import sit_at


def test_annul_an_invoice_save_its_pdf_and_tie_the_month(lite, integrator):
    withheld = line(name="Danışmanlık", unit_price=12500, withholding={"code": 602, "percent": 90})
    prepare(
        lite,
        integrator,
        own("theirs"),
        request("withheld", lines=[withheld], discount=500),
        request("person", buyer=PERSON),
    )
    with lite.engine():
        reach(lite, accepted=3)
    integrator.switch(forgotten=numbers(1))

    async def work(operator):
        await operator.press("5", "EAR2025000000001")
        await operator.press("X", "cancelled at the integrator")
        await operator.confirm("goods never left")
        await operator.sees("annulled")
        await operator.press("down enter", "TEVKIFAT")
        await operator.press("end", "withheld 602", "2,160.00")
        await operator.press("d", "as PDF")
        await operator.press("enter", "Saved EFT")
        await operator.press("escape", "Series")
        await operator.press("t", "March 2025", "not compared", "12,050.00", "1 annulled")
        await operator.press("r", "1 difference from the integrator", "does not have it")
        await operator.press("e", "Export the XML")
        await operator.press("enter enter", "Wrote 3 invoices")
        await operator.press("left_square_bracket", "February 2025", "0 invoices")

    with chdir(lite.folder):
        sit_at(lite, work)
    assert invoices(lite)["person"]["state"] == "annulled"
    assert [len(list(lite.folder.glob(each))) for each in ("EFT*.pdf", "invoices-2025-03/*.xml")] == [1, 2]


def test_a_trials_series_starts_afresh_by_the_key_beside_its_item(lite, integrator):
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, accepted=1)
    lite.configure(invoicing=settings("https://live.example.com"))

    async def work(operator):
        await operator.sees("Nothing is issued")
        await operator.press("M", "looks like a")
        await operator.press("y", "counting from 1 again")
        await operator.confirm("", "", "", "", "going live")
        await operator.no_longer_sees("Nothing is issued")

    sit_at(lite, work)
    assert invoices(lite)["a"]["state"] == "trial"
