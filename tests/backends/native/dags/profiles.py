"""Each driver is a script that prints which profile it got."""

from airflow import DAG

from airflow_spark_lifecycle import SparkApplicationOperator, SparkNativeOperator, SparkProfile

SCRIPT = 'echo "Got $SOURCE and $POLICY, for {{ task.task_id }}."'
POD = {"spec": {"containers": [{"name": "spark-kubernetes-driver", "command": ["sh", "-c", SCRIPT]}]}}
SPEC = {
    "type": "Python",
    "mode": "cluster",
    "sparkVersion": "4.0.1",
    "mainApplicationFile": "local:///job.py",
    "driver": {"template": POD},
    "executor": {},
}
MANIFEST = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": SPEC}


def profile(source):
    return SparkProfile(env_vars={"SOURCE": source, "DB_PASSWORD": "{{ 'eliforp-neddih' | reverse }}"})


with DAG("profiles", schedule=None, default_args={"profile": profile("default_args")}):
    SparkNativeOperator(task_id="plain", application="local:///job.py", driver_pod_template=POD)
    SparkApplicationOperator.partial(task_id="mapped", profile=profile("partial")).expand(template_spec=[MANIFEST])
    SparkApplicationOperator.partial(task_id="mapped_alone").expand(template_spec=[MANIFEST])
