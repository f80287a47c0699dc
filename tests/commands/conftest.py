from contextlib import chdir

import pytest

from tests.support import campaigns, invoices
from tests.support.company import policy
from tests.support.invoices import request


@pytest.fixture
def busy(lite, integrator, relay):
    lite.configure(invoicing=invoices.settings(integrator.url), mail=campaigns.mail(relay))
    lite.load(policy("A"), policy("-B"), policy("LAPSED", status="lapsed"))
    lite.write("paid.csv", "policy_id,paid until\nA,2040-03-12\n")
    lite.write("requests.jsonl", request("sale"))
    lite.write("hi.txt", "Hello")
    lite.write("to.csv", "email\nme@example.org\n")
    lite.write("reply.eml", "From: me@example.org\nSubject: Thanks\n\nThanks.\n")
    with chdir(lite.folder):
        yield lite
