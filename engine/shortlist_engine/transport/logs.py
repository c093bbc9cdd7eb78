"""The server's log: a JSON object a line, on standard error. It never holds keys or users' data."""

import json
import logging
import traceback
from datetime import UTC, datetime
from logging import INFO

_logger = logging.getLogger("shortlist_engine")


def log(event: str, level: int = INFO, error: BaseException | None = None, **fields: object) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})


def log_as_json() -> None:
    """Take over this process's logging, so that the engine's and the plugins' lines follow the same rules."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # a log on a full disk is not worth a word
    _logger.setLevel(INFO)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "process": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["trace"] = _trace(record.exc_info[1])
        return json.dumps(line)


def _trace(error: BaseException) -> list[str]:
    """Where an exception and its causes were raised. Messages may quote users' data, so are left out."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [*(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames), type(error).__name__]
    return _trace(error.__cause__) + lines if error.__cause__ else lines
