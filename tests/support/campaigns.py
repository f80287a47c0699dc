"""A campaign, and the config to send it with."""

from tests.support.servers import eventually

AT_NINE = "--zone", "Europe/Istanbul", "--at", "2025-03-21 09:00"
NINE = "2025-03-21T06:00:00Z"


def mail(relay, **more):
    return {"host": "127.0.0.1", "port": relay.port, "tls": "none", "from": "Deneme Şirketi <news@example.com>"} | more


def people(count):
    return [f"p{n:03}@example.org" for n in range(count)]


def creation(co, rows, subject="Selam {{ name }}", body="Merhaba {{ name }}", body_name="body.txt", name="news"):
    rows = [{"email": row, "name": "Gül"} if isinstance(row, str) else row for row in rows]
    files = "--body", co.write(body_name, body), "--recipients", co.write_rows("list.csv", rows)
    return "campaign", "create", name, "--subject", subject, *files


def show(co, name="news"):
    return co.json("campaign", "show", name)


def reach(co, state, name="news"):
    eventually(lambda: show(co, name)["state"] == state)
    return show(co, name)["counts"]


def deliveries(co):
    return {row["email"]: row["state"] for row in co.export("deliveries")}


def send(co, relay, rows, settings=None, **template):
    co.configure(mail=mail(relay, **settings or {}))
    co.vade(*creation(co, rows, **template), *AT_NINE)
    co.travel(NINE)
    with co.engine():
        return reach(co, "finished", template.get("name", "news"))


def report(address, action, status, message_id=None):
    returned = f"--b\nContent-Type: text/rfc822-headers\n\nMessage-ID: {message_id}\n\n" if message_id else ""
    return (
        "From: MAILER-DAEMON@example.org\nMessage-ID: <own@example.org>\n"
        "Content-Type: multipart/report; report-type=delivery-status; boundary=b\n\n"
        "--b\nContent-Type: message/delivery-status\n\nReporting-MTA: dns; example.org\n\n"
        f"Final-Recipient: rfc822; {address}\nAction: {action}\nStatus: {status}\n\n{returned}--b--\n"
    )
