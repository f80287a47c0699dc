"""Pensions, dated tables and revisions, at the keyboard."""

from console.demo import pensions
from tests.support.company import BECAUSE, DAY
from tests.support.life import member, pension, priced, receive
from tests.support.operator import sit_at


def test_load_the_missing_price_and_read_a_pensions_working(journey, demo):
    async def steps(operator):
        await operator.press("3 t", "1 awaited", f"lacks {pensions.LATE_FUND} on 2025-03-19")
        await operator.press("V", "Load a dated table")
        operator.app.focused.value = str(demo.config.folder / pensions.LATE_PRICE)
        await operator.sees("1 new, 0 corrected")
        await operator.confirm("", "", "", "", "", "it came late")
        await operator.no_longer_sees("1 awaited")
        await operator.settles()
        await operator.press("escape", "a arrears")
        await operator.press("/")
        await operator.type(pensions.MEMBER.policy_id, pensions.MEMBER.holder)
        await operator.press("enter enter", "anniversary")
        await operator.until(lambda: "waiting" not in operator.screen, "the engine did not go on")
        await operator.press("enter", "at the prices of", "brought forward")
        operator.app.clear_notifications()

    assert journey(steps, engine=True)


def test_a_corrected_price_is_compared_reversed_and_its_revisions_compared(lite):
    lite.configure(pension())
    lite.load(member("A"), member("B", units="BBB:50"), as_of="2025-02-12")
    receive(lite, DAY, options=["--nobody-paid"])
    priced(lite, "2025-03-11", AAA=10, BBB=10, DEV=3)
    lite.run()
    priced(lite, "2025-03-11", AAA=11)

    async def look_into_it(operator):
        await operator.sees("1 event of 2025-03-12 used AAA")
        await operator.press("3 t enter", "from version 2")
        await operator.press("/ b", "BBB")
        await operator.no_longer_sees("AAA")
        await operator.press("enter v", "Versions", "values.csv")
        await operator.press("enter", "From version 1 to version 2: 1 difference")
        await operator.press("1", "Needs attention")
        await operator.press("u", "1 anniversary of 1 policy")

    async def compare(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("enter", "anniversary 36 r2")
        await operator.press("c", "revision 1 and revision 2", "AAA of 2025-03-11 in prices")

    sit_at(lite, look_into_it)
    lite.vade("reverse", "--date", DAY, "--used-corrected", *BECAUSE)
    lite.run()
    sit_at(lite, compare)
