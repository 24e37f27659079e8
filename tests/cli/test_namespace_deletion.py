"""The printed ClusterRole is enough for the sweeper to let a namespace go."""

import pytest

from airflow_spark_lifecycle.cli.accounts import missing_for
from airflow_spark_lifecycle.cli.roles import Account
from airflow_spark_lifecycle.kube.permissions import Permission
from airflow_spark_lifecycle.kube.resources import NAMESPACES, PODS, Ref, Resource
from airflow_spark_lifecycle.model.metadata_keys import DRIVER_FINALIZER
from tests.scenarios.jobs import Job
from tests.support.waiting import eventually
from tests.sweeper.site import BACKENDS, watching

BINDINGS = Resource("rbac.authorization.k8s.io/v1", "rolebindings", "RoleBinding")


def submitted(site):
    return site.running(Job(on_sigterm=0))


def held_for_a_sensor(site):
    site.create(site.resource, site.jobs.manifest(site, Job(on_sigterm=0)))
    site.merge(driver := site.running_driver(), {"metadata": {"finalizers": [DRIVER_FINALIZER]}})
    return driver


@pytest.mark.parametrize(
    ("backend", "start"), [*((each, submitted) for each in BACKENDS), ("apache", held_for_a_sensor)]
)
def test_a_namespace_goes_though_its_roles_went_first(site, start):
    airflow = site.tier.add_airflow()
    airflow.allow(site.namespace)
    driver, application = start(site), site.application()
    # Before Kubernetes 1.33, a namespace's Roles don't wait for its pods.
    for each in site.run(site.client.list(BINDINGS, site.namespace)):
        site.run(site.client.delete(Ref.to(BINDINGS, each)))
    scheduler, deleting = Account(airflow.namespace, "airflow-scheduler"), Permission.on(PODS, "delete")
    eventually(lambda: site.run(missing_for(site.client, scheduler, site.namespace, deleting)))
    site.delete_namespace()
    # Nor do its applications.
    site.delete(application)
    site.ended_driver()

    with watching(site, airflow.kubeconfigs["scheduler"]) as entries:
        eventually(lambda: entries)
        assert [entry.error for entry in entries if entry.error] == []
        site.until_gone(driver)
        site.until_gone(application)

    eventually(lambda: site.run(site.client.get(NAMESPACES, None, site.namespace)), lambda found: found is None)
