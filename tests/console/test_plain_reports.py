"""Most tests read `--json`. Each report must also come out as text, on a company that has something of everything."""

from console.demo import cases, mailshots


def test_every_report_is_written_as_text(lite, demo):
    reports = {
        "status": "failed",
        "verify": "checks pass",
        "runs --all": "engine (demo)",
        "occurrences": mailshots.LATE,
        "incidents": "failed",
        "handover": "What ran",
        "doctor": "UTC",
        "policy arrears": cases.OWED.policy_id,
        "policy contradictions": cases.PAID_LATE.policy_id,
        "table list": "prices",
        "table versions prices": "prices",
        "table show prices": "2025-03",
        "calendar due --date 2025-03-20": "2025-03-20",
        "period list": "2025-0",
        "period report 2025-03": "reserve",
        "rules show": "in force",
        "invoice audit": "EFT",
        "invoice vat 2025-03": "2025-03",
        "campaign list": mailshots.SOON,
        f"campaign show {mailshots.SOON}": "scheduled",
        f"campaign show {mailshots.LATE}": "held",
        "approvals list": "terminate",
        "approvals show 1": cases.LEAVING.policy_id,
    }
    policies = {row["status"] + row["product"]: row["policy_id"] for row in lite.export("policies")}
    invoices = {row["state"]: row["request_id"] for row in lite.export("invoices")}
    reports |= {f"policy show {key}": key for key in policies.values()}
    reports |= {f"invoice show {key}": state for state, key in invoices.items()}
    said = {command: lite.vade(*command.split(), status=None).out for command in reports}
    assert {command: text for command, text in said.items() if reports[command] not in text} == {}
