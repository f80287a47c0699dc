"""The keys that lead to these screens."""

from screens.actions import Action
from screens.control.approvals import ApprovalsView
from screens.control.incidents import HandoverView, IncidentsView
from screens.host import Host


def control_actions(host: Host) -> list[Action]:
    return [
        Action("H", "hand-over", "The shift on one page", lambda: host.open(HandoverView())),
        Action("N", "incidents", "All that has needed attention", lambda: host.open(IncidentsView())),
        Action("V", "approvals", "The requests for a second person's approval", lambda: host.open(ApprovalsView())),
    ]
