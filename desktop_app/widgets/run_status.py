"""The warning that a forecast on screen is not the finished one for the current settings."""

from desktop_app.state.session import Session

STALE_MESSAGE = "The settings have changed since this forecast was made. Press Ctrl+R to run it again."
RUNNING_MESSAGE = "A forecast with the new settings is being made. This is the earlier one."
PROVISIONAL_MESSAGE = "Provisional: this forecast improves as more models finish."
STOPPED_MESSAGE = "Provisional: the run was stopped before this forecast was finished. Press Ctrl+R to go on."


def describe_run_status(session: Session) -> str:
    if session.result and session.result.is_provisional:
        return PROVISIONAL_MESSAGE if session.worker.is_busy else STOPPED_MESSAGE
    if session.is_stale:
        return RUNNING_MESSAGE if session.worker.is_busy else STALE_MESSAGE
    return ""
