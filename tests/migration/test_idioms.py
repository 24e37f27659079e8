"""DAGs as people write them for SparkKubernetesOperator, on the sandbox."""

import pytest
from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator as SparkKubernetesOperator
from airflow_spark_lifecycle import SparkApplicationSensor as SparkKubernetesSensor
from airflow_spark_lifecycle import SparkJobError
from airflow_spark_lifecycle.kube.resources import labels_of
from tests.scenarios.jobs import AT_ONCE, Job, kubeflow
from tests.support.offline import rendered
from tests.support.tasks import Task

PULLED_NAME = "{{ task_instance.xcom_pull(task_ids='submit')['metadata']['name'] }}"


def submit_then_sense(world, job, submit_arguments, *sensors):
    """Each sensor follows the submit task and the sensors before it."""
    with DAG("scenario", default_args={"kubernetes_conn_id": world.connections["worker"]}) as dag:
        SparkKubernetesOperator(task_id="submit", template_spec=kubeflow.manifest(world, job), **submit_arguments)
        for number, arguments in enumerate(sensors):
            dag.tasks[:] >> SparkKubernetesSensor(task_id=f"sensor{number}", application_name=PULLED_NAME, **arguments)
    first = Task(world, dag.get_task("submit").prepare_for_execution).start()
    first.result()
    context = {"task_instance": first.ti}
    return first, [Task(world, lambda task=task: rendered(task, context)) for task in dag.tasks[1:]]


def test_a_sensor_gets_the_outcome_of_an_application_that_is_gone(world):
    job = Job('echo "I am $SPARK_APPLICATION_NAME"')
    sensors = ({"attach_log": True, "container_name": "proxy"}, {"mode": "reschedule"}, {"deferrable": True})
    submit, sensors = submit_then_sense(world, job, {"do_xcom_push": True}, *sensors)
    world.assert_nothing_left(drivers=1)

    name, driver = submit.result()["metadata"]["name"], world.driver()
    assert [sensor.start().result()["metadata"] for sensor in sensors] == [submit.result()["metadata"]] * 3
    assert "container_name has no effect" in sensors[0].log
    assert f"I am {name}" in submit.task.log
    assert (submit.ti.xcoms["pod_name"], submit.ti.xcoms["pod_namespace"]) == (f"{name}-driver", world.namespace)
    expected = {"dag_id": "scenario", "task_id": "submit", "run_id": world.name, "try_number": "1"}
    assert labels_of(driver).items() >= expected.items()


def test_a_sensor_hands_on_the_result_of_an_application_that_is_gone(world):
    job = Job("""echo '{"rows": 7}' > /dev/termination-log""")
    submit, [sensor] = submit_then_sense(world, job, {"do_xcom_push": True}, {})

    assert sensor.start().result()["result"] == submit.result()["result"] == sensor.xcoms["result"] == {"rows": 7}


def test_the_older_operator_leaves_the_waiting_to_the_sensor(world):
    older = {"api_group": "sparkoperator.k8s.io", "api_version": "v1beta2"}
    first = {**older, "namespace": world.namespace, "mode": "reschedule"}
    _, sensors = submit_then_sense(world, Job(), {**older, "watch": False}, first, {})
    world.exit(world.running_driver(), 3)
    world.application(lambda application: kubeflow.state(application) == "FAILED")

    for sensor in sensors:
        error = sensor.start().error()
        assert isinstance(error, SparkJobError)
        assert error.outcome["exit_code"] == 3
        world.assert_nothing_left(drivers=1)


def test_the_spark_and_kubernetes_form_with_the_fields_of_a_scheduled_application(world):
    """Kubeflow's own CRD refuses these fields. The sandbox's would store them, so this looks at what was stored too."""
    unknown = {"successfulRunHistoryLimit": 1, "failedRunHistoryLimit": 1, "labels": {}}
    spark = kubeflow.manifest(world, Job(AT_ONCE))
    spark.update(apiGroup="sparkoperator.k8s.io", version="v1beta2")
    spark["spec"].update(unknown, hadoopConf={}, imagePullSecrets=[])
    arguments = {"template_spec": {"spark": spark, "kubernetes": {}}, "kubernetes_conn_id": world.connections["worker"]}
    task = Task(world, lambda: SparkKubernetesOperator(task_id="job", **arguments))

    assert task.start().result()["state"] == "succeeded"
    assert world.application()["spec"].keys().isdisjoint(unknown)
    assert "spec.successfulRunHistoryLimit is left out" in task.log
    world.assert_nothing_left(drivers=1)


def test_an_exact_name_of_63_characters_without_reattaching(world):
    name = f"{world.name}-my-driver-job-".ljust(63, "x")
    arguments = {"name": name, "random_name_suffix": False, "reattach_on_restart": False}

    submit, _ = submit_then_sense(world, Job(AT_ONCE), arguments)

    assert submit.result()["metadata"]["name"] == world.application()["metadata"]["name"] == name
    world.assert_nothing_left(drivers=1)


@pytest.mark.parametrize("trigger", ["fires", "crashes"])
def test_the_kubernetes_blocks_connection_holds_when_a_fresh_operator_resumes(world, trigger):
    class Late(SparkKubernetesOperator):
        def execute(self, context):
            block = {"kube_config_file": str(world.tier.kubeconfig)}
            self.template_spec = {"spark": kubeflow.manifest(world, Job(AT_ONCE)), "kubernetes": block}
            return super().execute(context)

    task = Task(world, lambda: Late(task_id="job", namespace=world.namespace, deferrable=True))
    run = task.start(paused=trigger == "crashes")
    if trigger == "crashes":
        assert run.has_submitted.wait(60)
        result = task.build().resume_execution("__fail__", {"error": "Trigger failure"}, run.context)
    else:
        result = run.result()

    assert result["state"] == "succeeded"
    world.assert_nothing_left(drivers=1)
