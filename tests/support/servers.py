"""Private servers on free loopback ports, started from the programs installed on this machine."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg


class NotInstalled(Exception):
    pass


_reserved_ports = ExitStack()
atexit.register(_reserved_ports.close)


def free_port():
    """On Linux it stays bound, without listening. Then no other test is given it, and a server can still take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    _reserved_ports.enter_context(holder) if sys.platform == "linux" else holder.close()
    return port


def eventually(check, seconds=40):
    """The first true value that `check` returns."""
    give_up_at = time.monotonic() + seconds
    while True:
        began = time.thread_time()
        if result := check():
            return result
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"still not true after {seconds} s")
        time.sleep(max(0.03, min(20 * (time.thread_time() - began), 0.8)))  # a costly check leaves the cores to others


def accepts(port):
    try:
        socket.create_connection(("127.0.0.1", port), 1).close()
    except OSError:
        return False
    return True


def installed(name, package, *folders):
    found = [path for folder in folders for path in sorted(Path("/").glob(f"{folder}/{name}"))]
    program = found[-1] if found else shutil.which(name)
    if not program:
        raise NotInstalled(f"{name} is not installed: apt-get install {package}")
    return str(program)


def postgresql_program(name):
    return installed(name, "postgresql", "usr/lib/postgresql/*/bin")


class Server:
    """Database servers refuse to run as root."""

    def __init__(self):
        self.port, self.process = free_port(), None
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="vade-server-"))
        if self.user:
            shutil.chown(self.folder, self.user)

    def _launch(self, command, **options):
        with (self.folder / "log").open("a") as log:
            options = {"user": self.user, "cwd": self.folder, "stdout": log, "stderr": log} | options
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)

    def _stop(self, number):
        if self.process:
            self.process.send_signal(number)
            self.process.wait(60)
            self.process = None

    def stop(self):
        self._stop(signal.SIGTERM)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class PostgreSQL(Server):
    """Its own zone is not UTC, so that an unpinned session would show."""

    def __init__(self, *settings):
        initdb = postgresql_program("initdb")
        super().__init__()
        self._program, self._settings = str(Path(initdb).with_name("postgres")), settings
        arguments = ["--pgdata=data", "--username=vade", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        assert self._launch([initdb, *arguments]).wait() == 0, (self.folder / "log").read_text()
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://vade@127.0.0.1:{self.port}/{database}"

    def start(self):
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=Pacific/Auckland"
        options = [word for setting in (*settings, *self._settings) for word in ("-c", setting)]
        self.process = self._launch([self._program, "-D", "data", "-p", str(self.port), *options])
        eventually(self._answers, 120)

    def stop(self):
        self._stop(signal.SIGINT)

    def crash(self):
        self._stop(signal.SIGQUIT)

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer(Server):
    """It offers one database twice, named after the pooling mode."""

    def __init__(self, postgresql, database):
        program = installed("pgbouncer", "pgbouncer", "usr/sbin")
        super().__init__()
        target = f"host=127.0.0.1 port={postgresql.port} dbname={database} user=vade"
        pools = "".join(f"{mode} = {target} pool_mode={mode}\n" for mode in ("session", "transaction"))
        settings = f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
        (self.folder / "pooler.ini").write_text(f"[databases]\n{pools}[pgbouncer]\n{settings}")
        self.process = self._launch([program, "pooler.ini"])
        eventually(lambda: accepts(self.port))

    def url(self, mode):
        return f"postgresql://vade@127.0.0.1:{self.port}/{mode}"

    def stop(self):
        self._stop(signal.SIGKILL)


class RabbitMQ(Server):
    def __init__(self):
        self._program = installed("rabbitmq-server", "rabbitmq-server", "usr/lib/rabbitmq/bin")
        super().__init__()
        self.user, self.url = None, f"amqp://guest:guest@127.0.0.1:{self.port}/"
        names_port = free_port()
        (self.folder / "node.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\nmax_message_size = 2000000\n"
        )
        (self.folder / "no-plugins").write_text("[].\n")
        files = {"CONFIG_FILE": "node.conf", "CONF_ENV_FILE": "none", "ENABLED_PLUGINS_FILE": "no-plugins"}
        files |= {"MNESIA_BASE": "data", "LOG_BASE": "logs"}
        self._environment = {f"RABBITMQ_{name}": str(self.folder / file) for name, file in files.items()} | {
            "RABBITMQ_NODENAME": f"vade{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_EPMD_PORT": str(names_port),
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "PATH": os.environ["PATH"],
        }
        # Erlang would otherwise start a name server of its own, which outlives the node.
        self._names = self._launch(
            [installed("epmd", "rabbitmq-server"), "-port", str(names_port), "-address", "127.0.0.1"]
        )
        eventually(lambda: accepts(names_port))
        self.start()

    def start(self):
        self.process = self._launch([self._program], env=self._environment, start_new_session=True)
        eventually(lambda: accepts(self.port), 180)

    def stop(self):
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
            eventually(lambda: not accepts(self.port))

    crash = stop

    def close(self):
        self._names.kill()
        self._names.wait()
        super().close()


class MariaDB(Server):
    """Its own zone is not UTC either."""

    def __init__(self):
        program = installed("mariadbd", "mariadb-server", "usr/sbin")
        super().__init__()
        common = ["--no-defaults", f"--datadir={self.folder / 'data'}", "--innodb-log-file-size=4M"]
        setup = [installed("mariadb-install-db", "mariadb-server"), *common, "--auth-root-authentication-method=normal"]
        assert self._launch(setup).wait() == 0, (self.folder / "log").read_text()
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        self.process = self._launch([program, *common, *network, "--default-time-zone=+03:00"])
        eventually(lambda: accepts(self.port), 120)

    def url(self, database=""):
        return f"mysql://root@127.0.0.1:{self.port}/{database}"
