import pytest

from tests.soak.trial import SAFEGUARDS, soak
from tests.support.company import ROOT


@pytest.mark.soak
@pytest.mark.usefixtures("postgresql", "rabbitmq")
def test_nothing_is_lost_or_doubled_under_every_kind_of_fault(tmp_path):
    figures, complaints = soak(tmp_path, 15, seed=1)  # one of each kind, over three days
    assert complaints == []
    assert figures["invoices"] == 3 * 24
    assert figures["mails"] > 3 * 60 / 2


@pytest.mark.parametrize("safeguard", SAFEGUARDS.values(), ids=SAFEGUARDS)
def test_each_safeguard_that_can_be_taken_out_is_still_where_the_soak_looks(safeguard):
    assert (ROOT / "engine" / safeguard.file).read_text().count(safeguard.code) == 1
