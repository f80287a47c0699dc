import pytest

from tests.soak.trial import soak

pytestmark = [pytest.mark.xdist_group("rabbitmq"), pytest.mark.usefixtures("postgresql", "rabbitmq")]


def test_nothing_is_lost_or_doubled_under_every_kind_of_fault(tmp_path):
    figures, complaints = soak(tmp_path, 20, seed=1)
    assert complaints == []
    assert figures["invoices"] == 4 * 24
    assert figures["mails"] > 4 * 60 / 2
