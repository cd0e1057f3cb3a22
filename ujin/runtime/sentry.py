"""Sends each logged error to Sentry, if SENTRY_DSN is set."""

import logging
from typing import Any

from ujin import __version__
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError

logger = logging.getLogger(__name__)


def report_errors(options: Options) -> None:
    if not options.sentry_dsn:
        return
    try:
        import sentry_sdk
        from sentry_sdk.integrations import atexit, excepthook
        from sentry_sdk.integrations.logging import LoggingIntegration
        from sentry_sdk.utils import BadDsn
    except ImportError:
        logger.warning("SENTRY_DSN is set, but errors are reported only with the sentry extra")
        return
    integrations = [
        LoggingIntegration(level=None, event_level=logging.ERROR),
        excepthook.ExcepthookIntegration(),
    ]
    try:
        sentry_sdk.init(
            options.sentry_dsn,
            release=f"ujin@{__version__}",
            # The default integrations add requests and command-line arguments. Those may hold
            # secrets, as may local variables and source lines.
            default_integrations=False,
            integrations=[*integrations, atexit.AtexitIntegration(lambda *_: None)],
            data_collection={"stack_frame_variables": False, "frame_context_lines": 0},
            before_send=lambda event, _: _scrubbed(event),
        )
    except (BadDsn, ValueError):
        raise ConfigError("SENTRY_DSN should look like https://KEY@HOST/PROJECT") from None


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item) for item in value]
    return secrets.hide(value) if isinstance(value, str) else value
