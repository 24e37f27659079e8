class SandboxError(Exception):
    """The sandbox could not be fetched, started or stopped. The message is meant for the user."""
