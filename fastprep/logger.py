"""The `fastprep` logger, which is silent until the application configures `logging`."""

import logging
from collections.abc import Iterable

from fastprep.messages import Message

logger = logging.getLogger("fastprep")
logger.addHandler(logging.NullHandler())


def log_notices(notices: Iterable[str]) -> None:
    """Log each notice as a warning whose record has `code` and `fields` attributes."""
    for notice in map(Message, notices):
        logger.warning("%s", notice, extra={"code": notice.code, "fields": notice.fields})
