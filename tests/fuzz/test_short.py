import pytest

from tests.fuzz.readers import READERS, fuzz


@pytest.mark.parametrize("reader", READERS)
def test_spoilt_input_is_accepted_or_refused(tmp_path, reader):
    outcomes, crashes = fuzz(tmp_path, reader, 1, lambda tried: tried < 100)
    assert crashes == []
    assert min(outcomes["accepted"], 100 if reader == "mail_reports" else outcomes["refused"]) >= 5
