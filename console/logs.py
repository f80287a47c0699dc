"""The engine's log: one JSON object a line, in UTC."""

import logging
import traceback
from datetime import UTC, datetime
from typing import TextIO

from engine import jsontext


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S}.{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if record.exc_info and record.exc_info[0]:
            # Where it happened and its type. Its text could quote a letter or a secret.
            frames = [
                f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(record.exc_info[2])
            ]
            return jsontext.dumps(line | {"error": record.exc_info[0].__name__, "frames": frames})
        return jsontext.dumps(line)


def log_to(stream: TextIO) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Lines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("vade").setLevel(logging.INFO)
