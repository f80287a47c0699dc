"""Getting going: init, demo, sandbox and serve."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from console.commands.options import SETTINGS, actor, writing
from console.output import say
from engine.errors import Refusal
from engine.oversight.commands import PauseJob
from engine.parameters import pairs

app = typer.Typer(**SETTINGS)

STARTER = Path(__file__).parent.parent / "starter"


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented config.toml, letter templates and a sample book. Overwrites nothing."""
    from engine.anniversary.rules.letters import BUILT_IN

    files = {folder / source.name: source for source in sorted(STARTER.iterdir())}
    files |= {folder / "templates" / source.name: source for source in sorted(BUILT_IN.iterdir())}
    for target, source in files.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                say(f"kept   {target}")
                continue
            with target.open("xb") as file:
                file.write(source.read_bytes())
        except OSError as error:
            raise Refusal("unwritable_file", f"{target} cannot be written: {error.strerror}", path=target) from None
        say(f"wrote  {target}")
    say("Set your products in config.toml, then load a book: vade policy import FILE --as-of DATE")


@app.command()
def demo(
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep it here; by default it is thrown away.")
    ] = None,
) -> None:
    """Open the console on a made-up company."""
    from console.demo.launch import run_demo

    run_demo(folder)


@app.command()
def sandbox(
    integrator_port: Annotated[int, typer.Option(min=0, max=65535)] = 8025,
    mail_port: Annotated[int, typer.Option(min=0, max=65535)] = 1025,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="Mail goes to DIR/mail, and its reports to DIR/reports.")
    ] = Path("sandbox"),
    latency_ms: Annotated[float, typer.Option(min=0, help="Before each answer.")] = 0,
    faults: Annotated[
        list[str] | None,
        typer.Option("--fault", metavar="NAME=VALUE", help="Such as lost_reply=0.1 or account=credits."),
    ] = None,
) -> None:
    """Serve a local integrator and a mail sink to try things on, until SIGTERM. Needs no config."""
    from console.sandbox.integrator import SandboxIntegrator, parse_faults
    from console.sandbox.mail import MailSink
    from console.signals import stop_requested, wait_for

    switched = parse_faults({"latency_ms": str(latency_ms), **pairs("fault", faults)})
    with (
        stop_requested() as stop,
        closing(SandboxIntegrator(integrator_port, switched)) as integrator,
        closing(MailSink(folder / "mail", mail_port, latency_ms=latency_ms, reports=folder / "reports")) as sink,
    ):
        say(f"Integrator at {integrator.url}, with any key. POST JSON to {integrator.url}/sandbox to switch faults.")
        say(f'Mail sink at 127.0.0.1:{sink.port}, with tls = "none". It writes to {folder / "mail"}.')
        sys.stdout.flush()
        wait_for(stop)


@app.command()
def serve(
    context: typer.Context,
    paused: Annotated[bool, typer.Option("--paused", help="Pause every job first.")] = False,
) -> None:
    """Run the engine alone, until SIGTERM."""
    from console.logs import log_to
    from console.signals import stop_requested, wait_for
    from engine.execution import execute
    from engine.service import build_engine

    log_to(sys.stderr)
    with stop_requested(exit_status=0) as stop, writing(context) as installation:
        engine = build_engine(installation)
        if paused:
            execute(PauseJob(job="all"), installation, actor("started with serve --paused"))
        engine.start()
        wait_for(stop)
        engine.stop()
