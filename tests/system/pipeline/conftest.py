import pytest

from tests.system.pipeline import jars, servers


@pytest.fixture(scope="session")
def node(tier):
    if tier.node is None:
        pytest.skip("THE PIPELINE NEEDS A REAL NODE: run make test-system SUITE=pipeline")
    return tier.node


@pytest.fixture(scope="session")
def image(node):
    node.add_images(jars.image_folder())
    return jars.IMAGE


@pytest.fixture(scope="session")
def data(node, tmp_path_factory):
    with servers.running(node, tmp_path_factory.mktemp("servers")) as running:
        yield running
