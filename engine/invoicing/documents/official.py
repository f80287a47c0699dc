"""Checking documents against the tax authority's own XSD and Schematron.

Saxon runs the Schematron, in a process of its own: its runtime ends any process in which a second thread touches it.
"""

import multiprocessing
import signal
import threading
from contextlib import suppress
from datetime import date
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from engine.config.invoicing import Kind
from engine.errors import Refusal, Unavailable

_SCHEMA, _RULES = "UBL-Invoice-2.1.xsd", "UBL-TR_Main_Schematron.xml"
_SCHEMATRON = "{http://purl.oclc.org/dsdl/schematron}"
_XSLT = "{http://www.w3.org/1999/XSL/Transform}"
_TYPES = {Kind.EFATURA: "efatura", Kind.EARSIV: "earchive"}
_PATIENCE_SECONDS = 60


class OfficialRules:
    """The rules in a folder, wherever in it GİB's packages have put them. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self._files = [_find(folder, name) for name in (_SCHEMA, _RULES)]
        self._one_at_a_time = threading.Lock()
        self._running: tuple[BaseProcess, Connection] | None = None

    def complaints(self, xml: bytes, kind: Kind, today: date) -> list[str]:
        """What the rules say against a document that has its signature elements."""
        with self._one_at_a_time:
            _, pipe = self._running = self._running or self._start()
            with suppress(EOFError, OSError):
                pipe.send((xml, kind, today))
                if pipe.poll(_PATIENCE_SECONDS):
                    if isinstance(answer := pipe.recv(), str):
                        self._stop()
                        raise Refusal("bad_config", f"invoicing.official_rules cannot be used: {answer}")
                    return list(answer)
            self._stop()
        raise Unavailable("The process that checks the official rules has stopped.")

    def close(self) -> None:
        with self._one_at_a_time:
            self._stop()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, *self._files), name="vade-rules", daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def _stop(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            pipe.close()
            process.kill()
            process.join()


def _find(folder: Path, name: str) -> Path:
    found = sorted(folder.rglob(name))
    if len(found) != 1:
        has = f"has {len(found)} files called" if found else "has no"
        raise Refusal("bad_config", f"invoicing.official_rules: {folder} {has} {name}.", path=folder)
    return found[0]


def _serve(pipe: Connection, schema: Path, rules: Path) -> None:
    """Answers until its parent goes. An answer that is text says why the rules cannot be used."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    validators = None
    with suppress(EOFError, OSError):
        while asked := pipe.recv():
            try:
                validators = validators or _Validators(schema, rules)
            except Exception as error:  # noqa: BLE001 (whatever is wrong with their files)
                pipe.send(f"{type(error).__name__}: {error}")
            else:
                pipe.send(validators.complaints(*asked))


class _Validators:
    def __init__(self, schema: Path, rules: Path) -> None:
        from lxml import etree
        from saxonche import PySaxonProcessor

        self._saxon, self._schema = PySaxonProcessor(license=False), etree.XMLSchema(file=str(schema))
        self._rules = {kind: self._compiled(rules, name) for kind, name in _TYPES.items()}

    def complaints(self, xml: bytes, kind: Kind, today: date) -> list[str]:
        from lxml import etree
        from saxonche import PySaxonApiError

        from engine.invoicing.documents.reading import parse

        if not self._schema.validate(invoice := parse(xml)):
            return [error.message for error in self._schema.error_log]  # type: ignore[attr-defined,unused-ignore]
        rules = self._rules[kind]
        rules.set_parameter("today", self._saxon.make_string_value(str(today)))
        try:
            node = self._saxon.parse_xml(xml_text=etree.tostring(invoice, encoding="unicode"), encoding="utf-8")
            report = etree.fromstring(rules.transform_to_string(xdm_node=node).encode())
        except PySaxonApiError as error:
            return [f"a rule cannot be applied to it: {error}"]
        return [" ".join("".join(map(str, each.itertext())).split()) for each in report.iter("{*}failed-assert")]

    def _compiled(self, path: Path, document_type: str) -> Any:
        """lxml turns the rules into XSLT. They use XPath 2, which it cannot run."""
        from lxml import etree, isoschematron  # type: ignore[attr-defined,unused-ignore]

        rules = isoschematron.iso_dsdl_include(etree.parse(path)).getroot()
        rules.find(".//{*}let[@name='type']").set("value", repr(document_type))
        strays = rules.findall(_SCHEMATRON + "rule")  # outside a pattern they would be skipped
        etree.SubElement(rules, _SCHEMATRON + "pattern").extend(strays)
        rules.insert(0, etree.Element(_SCHEMATRON + "ns", {"prefix": "xs", "uri": "http://www.w3.org/2001/XMLSchema"}))
        stylesheet = isoschematron.iso_svrl_for_xslt1(isoschematron.iso_abstract_expand(rules)).getroot()
        etree.SubElement(stylesheet, _XSLT + "param", {"name": "today"})
        # The database says what day it is. Saxon would ask this host's clock and zone.
        text = etree.tostring(stylesheet, encoding="unicode").replace("current-date()", "xs:date($today)")
        return self._saxon.new_xslt30_processor().compile_stylesheet(stylesheet_text=text, encoding="utf-8")
