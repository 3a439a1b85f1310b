class UsageError(ValueError):
    """A wrong call or an unreadable file. The message names the cause and needs no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"UsageError: {self}"]
