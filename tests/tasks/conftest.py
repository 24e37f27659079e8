from tests.support.worlds import world  # noqa: F401
