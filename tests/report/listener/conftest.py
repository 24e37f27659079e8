from tests.support.worlds import world_of  # noqa: F401
