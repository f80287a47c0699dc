"""A private Postfix and a private Dovecot, which listen on loopback and pass mail to nothing but a test's relay."""

import grp
import mailbox
import os
import pwd
import shutil
import signal
import subprocess

import pytest
import trustme

from tests.support.servers import Server, accepts, eventually, installed

_POSTFIX = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = /dev/stdout
myhostname = relay.example.com
mydestination =
mynetworks = 127.0.0.1/32
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
alias_maps =
relayhost = [127.0.0.1]:{next_port}
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
smtpd_error_sleep_time = 0
in_flow_delay = 0
"""
_POSTFIX_SERVICES = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
smtp unix - - n - - smtp
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""
_DOVECOT = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
first_valid_gid = 0
auth_failure_delay = 0
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
mail_location = maildir:{folder}/mail
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


class Postfix(Server):
    def __init__(self, next_port):
        self._program = installed("postfix", "postfix", "usr/sbin")
        if os.geteuid() != 0:
            pytest.skip("Postfix starts only as root")
        super().__init__()
        self.user, self._next_port = None, next_port
        shutil.chown(self.folder, "root")
        self.folder.chmod(0o755)
        for name in ("config", "queue"):
            (self.folder / name).mkdir()
        (self.folder / "config/master.cf").write_text(_POSTFIX_SERVICES.format(port=self.port))

    def start(self, settings=""):
        """Starts it, or starts it again with other settings."""
        self.stop()
        main = self.folder / "config/main.cf"
        main.write_text(_POSTFIX.format(folder=self.folder, next_port=self._next_port) + settings + "\n")
        for file in (main, main.with_name("master.cf")):
            os.utime(file, (0, 0))  # it waits for a file that has only just been written
        self.process = self._launch([self._program, "-c", main.parent, "start-fg"])
        eventually(lambda: accepts(self.port))

    def stop(self):
        if self.process:
            os.kill(int((self.folder / "queue/pid/master.pid").read_text()), signal.SIGTERM)
            self.process.wait(60)
            self.process = None


class Dovecot(Server):
    """One mailbox, over TLS. Its certificate is vouched for by `authority`."""

    PASSWORD = "open-sesame"

    def __init__(self):
        program = installed("dovecot", "dovecot-imapd", "usr/sbin")
        super().__init__()
        account = pwd.getpwnam(self.user) if self.user else pwd.getpwuid(os.getuid())
        self._owner, self.authority = (account.pw_uid, account.pw_gid), trustme.CA()
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name}
        config = _DOVECOT.format(folder=self.folder, port=self.port, password=self.PASSWORD, **names)
        (self.folder / "dovecot.conf").write_text(config)
        self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self._box = mailbox.Maildir(self.folder / "mail")
        self._hand_over()
        self.process = self._launch([program, "-F", "-c", self.folder / "dovecot.conf"], group=account.pw_gid)
        eventually(lambda: accepts(self.port))

    def receive(self, text, *, opened=False):
        message = mailbox.MaildirMessage(text)
        if opened:
            message.set_subdir("cur")
            message.set_flags("S")
        self._box.add(message)
        self._hand_over()

    def _hand_over(self):
        subprocess.run(["chown", "-fR", ":".join(map(str, self._owner)), self.folder], check=False)
