from tests.system.node.conftest import world  # noqa: F401
