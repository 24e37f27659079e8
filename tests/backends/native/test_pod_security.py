"""The manual's recipe for Pod Security, on a real API server."""

import re
import uuid
from pathlib import Path

import pytest

from airflow_spark_lifecycle.sandbox.errors import SandboxError
from tests.backends.native.planning import plan
from tests.support.waiting import eventually

RECIPES = Path(__file__).parents[3] / "docs" / "guides" / "platforms.md"


def test_the_recipe_gets_a_driver_into_a_restricted_namespace(stand_ins):
    recipe, admin, namespace = {}, stand_ins.admin, f"test-{uuid.uuid4().hex[:8]}"
    blocks = re.findall(r"```python\n(.*?)```", RECIPES.read_text(), re.DOTALL)
    exec(next(code for code in blocks if "securityContext" in code), recipe)
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    admin.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    eventually(lambda: admin.answers(f"/api/v1/namespaces/{namespace}/serviceaccounts/default"))
    pods = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"

    with pytest.raises(SandboxError, match="violates PodSecurity"):
        admin.create(pods, plan(namespace=namespace).pod)
    admin.create(pods, plan(namespace=namespace, driver_pod_template=recipe["template"]).pod)
