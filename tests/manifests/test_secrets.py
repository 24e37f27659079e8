"""A secret in a manifest moves to the run's Secret, and the driver gets what it would have got."""

import base64
import json
import shlex

import pytest

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkProfile
from airflow_spark_lifecycle.compat import known_secrets, mask_secret
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS
from airflow_spark_lifecycle.sandbox.node.launch import expand
from tests.backends.native.planning import AWKWARD
from tests.backends.native.spark_submit import QUICK_START
from tests.scenarios.jobs import kubeflow
from tests.support.airflow_names import redact
from tests.support.manifests import K8S, driver_of, every_operator, submitted
from tests.support.offline import APACHE, KUBEFLOW, STACKABLE, context_for, manifest, rendered, sent
from tests.support.tasks import Task

PASSWORD = '$Hunter2 "it\'s" $(HOME) $$ `x` \\'
OPTIONS = "SPARK_SUBMIT_OPTS"
ARGUMENTS = {KUBEFLOW: "arguments", APACHE: "driverArgs", STACKABLE: "args"}
REPORTS = """
import json, sys
from pyspark import SparkContext

context = SparkContext()
seen = {
    "conf": {key: value for key, value in context.getConf().getAll() if key.startswith("spark.given.")},
    "hadoop": context._jsc.hadoopConfiguration().getRaw("db.pin"),
    "option": context._jvm.System.getProperty("pin"),
    "arguments": sys.argv[2:],
}
with open(sys.argv[1], "w") as report:
    json.dump(seen, report)
"""


@pytest.fixture(autouse=True)
def _credentials():
    for each in (PASSWORD, "postgres"):
        mask_secret(each, is_credential=True)


class Job:
    def __init__(self, api_version, spec=None, **arguments):
        self.sent = submitted(api_version, spec, **arguments)
        built = self.sent.job.builder.build(self.sent.job.tracking_metadata("job", "submission"))
        self.secrets = {body["metadata"]["name"]: body["data"] for _, body in built.dependents}
        self.conf = self.sent.spec.get("sparkConf")
        assert "Hunter2" not in json.dumps(self.sent.body)

    def stored(self, name, key):
        return base64.b64decode(self.secrets[name][key]).decode()

    def driver(self):
        container = driver_of(self.sent)["spec"]["containers"][-1]
        env = {}
        for each in container["env"]:
            reference = each.get("valueFrom", {}).get("secretKeyRef")
            env[each["name"]] = self.stored(**reference) if reference else expand(each.get("value", ""), env)
        return env, [expand(word, env) for word in container["args"]]

    def drivers_options(self):
        return shlex.split(self.driver()[0][OPTIONS])

    def executors_env(self):
        prefix = f"{K8S}.executor.secretKeyRef."
        found = {key.removeprefix(prefix): value for key, value in self.conf.items() if key.startswith(prefix)}
        return {name: self.stored(*value.split(":")) for name, value in found.items()}


def image(**conf):
    return SparkProfile(image="spark:4", conf=conf)


@every_operator
@pytest.mark.parametrize("source", ["manifest", "profile"])
def test_properties_variables_and_java_options_move(api_version, source):
    conf = {
        "spark.sql.catalog.ice.jdbc.pin": f"a{PASSWORD}",
        "spark.sql.catalog.ice.uri": "jdbc:x://db",
        f"{K8S}.driverEnv.PIN": PASSWORD,
        "spark.executorEnv.PIN": PASSWORD,
        "spark.driver.extraJavaOptions": f"-Dday=1 -Dpin={PASSWORD}",
        "spark.executor.extraJavaOptions": f"-Dpin={PASSWORD} -Dday=2",
        "spark.ssl.keyPassword": PASSWORD,
    }

    job = (
        Job(api_version, {"sparkConf": conf}, profile=image())
        if source == "manifest"
        else Job(api_version, profile=image(**conf))
    )

    assert set(job.drivers_options()) == {f"-Dspark.sql.catalog.ice.jdbc.pin=a{PASSWORD}", f"-Dpin={PASSWORD}"}
    ssl_variable = job.conf["spark.ssl.keyPassword"].rpartition(":")[2].rstrip("}")
    assert job.driver()[0].items() >= {"PIN": PASSWORD, ssl_variable: PASSWORD}.items()
    assert job.executors_env() == {"PIN": PASSWORD, ssl_variable: PASSWORD, "SPARK_JAVA_OPT_1000": f"-Dpin={PASSWORD}"}
    assert job.conf["spark.sql.catalog.ice.uri"] == "jdbc:x://db"
    assert all(option in json.dumps(job.sent.spec) for option in ('"-Dday=1"', '"-Dday=2"'))


@every_operator
def test_an_argument_goes_through_a_variable(api_version):
    arguments = ["--pin", PASSWORD, f"--price=${PASSWORD}", "--password", "l1teral-Hunter2"]

    assert Job(api_version, {ARGUMENTS[api_version]: arguments}, profile=image()).driver()[1][-5:] == arguments


def test_stackables_quotes_around_a_secret_are_still_read():
    job = Job(STACKABLE, {"args": [f"--a '{PASSWORD} x' --b \"y {PASSWORD}\""]})

    assert job.driver()[1][-4:] == ["--a", f"{PASSWORD} x", "--b", f"y {PASSWORD}"]


@every_operator
def test_an_env_list_keeps_its_references(api_version):
    env = [
        {"name": "HOST", "value": "db"},
        {"name": "PIN", "value": PASSWORD},
        {"name": "DB_PASSWORD", "value": "Hunter2$$"},
        {"name": "URL", "value": f"$(HOST)/{PASSWORD}"},
    ]
    spec = {
        KUBEFLOW: {"driver": {"env": env}},
        APACHE: {"driverSpec": {"podTemplateSpec": {"spec": {"containers": [{"name": "main", "env": env}]}}}},
        STACKABLE: {"env": env},
    }

    job = Job(api_version, spec[api_version], profile=image())

    expected = {"PIN": PASSWORD, "DB_PASSWORD": "Hunter2$", "URL": f"db/{PASSWORD}"}
    assert job.driver()[0].items() >= expected.items()
    assert json.dumps(env[0]) in json.dumps(job.sent.body)


def test_kubeflows_own_fields_move_and_still_beat_spark_conf():
    spec = {
        "sparkConf": {"spark.hadoop.fs.s3a.secret.key": "loses", f"{K8S}.driverEnv.MODE": PASSWORD},
        "hadoopConf": {"fs.s3a.secret.key": PASSWORD, "db.password": "abc"},
        "driver": {"envVars": {"PIN": PASSWORD, "MODE": "wins"}, "javaOptions": f"-Dpin={PASSWORD}"},
        "executor": {"javaOptions": f"-Xss4m -Dpin={PASSWORD}", "sidecars": [{"name": "a", "args": [PASSWORD]}]},
    }

    job = Job(KUBEFLOW, spec, profile=image())

    assert set(job.drivers_options()) == {
        f"-Dspark.hadoop.fs.s3a.secret.key={PASSWORD}",
        "-Dspark.hadoop.db.password=abc",
        f"-Dpin={PASSWORD}",
    }
    assert "loses" not in json.dumps(job.sent.body)
    assert job.driver()[0].items() >= {"PIN": PASSWORD, "MODE": "wins"}.items()
    assert job.sent.spec["executor"]["javaOptions"] == "-Xss4m"


def test_stackables_own_fields_move_and_so_does_what_bash_would_paste_into_a_property():
    spec = {
        "env": [{"name": "PIN", "value": PASSWORD}],
        "sparkConf": {"spark.a": "x${PIN}", "spark.b": "$(PIN)", "spark.c": "$HOME"},
        "driver": {"envOverrides": {"OWN": PASSWORD}, "jvmArgumentOverrides": {"add": [f"-Dpin={PASSWORD}", "-Xss4m"]}},
    }

    job = Job(STACKABLE, spec)

    assert set(job.drivers_options()) == {f"-Dspark.a=x{PASSWORD}", f"-Dspark.b={PASSWORD}", f"-Dpin={PASSWORD}"}
    assert job.conf.keys() & spec["sparkConf"].keys() == {"spark.c"}
    assert job.driver()[0]["OWN"] == PASSWORD


@every_operator
def test_a_manifest_with_no_secret_needs_no_secret(api_version):
    conf = {
        "spark.jars.packages": "org.postgresql:postgresql:42.7.3",
        f"{K8S}.driver.label.source": "postgres",
        "spark.app.name": "postgres",
        "spark.hadoop.fs.s3a.secret.key": "${env.KEY}",
    }

    job = Job(api_version, {"mainClass": "acme.postgres.Load"}, profile=SparkProfile(image="postgres-etl:1", conf=conf))

    assert job.secrets == {}
    assert job.conf.keys() >= conf.keys()


@pytest.mark.parametrize(
    ("api_version", "spec", "words"),
    [
        (KUBEFLOW, {"driver": {"annotations": {"pin": PASSWORD}}}, r"spec\.driver\.annotations\.pin.*secret_env"),
        (APACHE, {"sparkConf": {"spark.jars.repositories": "https://etl:postgres@maven"}}, "spark.jars.repositories"),
        (KUBEFLOW, {"sparkConf": {"spark.a": "{{ two_lines }}"}}, "spark.a"),
        (KUBEFLOW, {"sparkConf": {"spark.a": f"{PASSWORD}🙂"}}, "spark.a"),
        (
            STACKABLE,
            {"s3connection": {"reference": "lake"}, "sparkConf": {"spark.hadoop.fs.s3a.secret.key": PASSWORD}},
            "no longer override spec.s3connection",
        ),
        (
            KUBEFLOW,
            {"hadoopConf": {"fs.s3a.secret.key": PASSWORD}, "deps": {"jars": ["s3a://lake/a.jar"]}},
            "fs.s3a.secret.key.*spark-submit needs it.*connections",
        ),
        (
            KUBEFLOW,
            {"sparkConf": {"spark.a": PASSWORD}, "driver": {"env": [{"name": OPTIONS, "value": "-Xss4m"}]}},
            f"spark.a.*{OPTIONS}.*spark.driver.extraJavaOptions",
        ),
        (
            STACKABLE,
            {"env": [{"name": "PIN", "value": PASSWORD}], "sparkConf": {"spark.jars.repositories": "https://$PIN@m"}},
            "spark.jars.repositories",
        ),
    ],
)
def test_a_credential_that_cannot_move_is_refused_with_the_way(api_version, spec, words):
    with pytest.raises(ManifestError, match=words) as refusal:
        submitted(api_version, spec, variables={"two_lines": f"{PASSWORD}\r\nmore"})

    assert "Hunter2" not in str(refusal.value)


def test_a_literal_key_that_the_operators_spark_submit_needs_stays():
    spec = {"hadoopConf": {"fs.s3a.secret.key": "literal-key"}, "deps": {"jars": ["s3a://lake/a.jar"]}}

    assert Job(KUBEFLOW, spec).sent.spec["hadoopConf"] == spec["hadoopConf"]


@pytest.mark.slow
def test_real_spark_gets_what_was_moved_and_no_other_object_has_it(world_of, tmp_path):
    world = world_of(kubeflow)
    (tmp_path / "job.py").write_text(REPORTS)
    texts = [f"{PASSWORD}{text.replace('🙂', '')}{PASSWORD}" for text in AWKWARD]
    conf = {f"spark.given.a b{index}": text for index, text in enumerate(texts)}
    spec = {
        "type": "Python",
        "sparkVersion": "4.0.1",
        "image": world.tier.spark_image,
        "mainApplicationFile": f"local://{tmp_path}/job.py",
        "arguments": [str(tmp_path / "report"), PASSWORD],
        "sparkConf": {**conf, "spark.ui.enabled": "false"},
        "hadoopConf": {"db.pin": PASSWORD},
        "driver": {"javaOptions": f"{QUICK_START} -Dpin={PASSWORD}"},
    }
    arguments = {"delete_on_termination": False, "kubernetes_conn_id": world.connections["worker"]}
    manifest = {"apiVersion": KUBEFLOW, "kind": "SparkApplication", "spec": spec}
    task = Task(
        world, lambda: SparkApplicationOperator(task_id="job", name=world.name, template_spec=manifest, **arguments)
    )

    assert task.start().result()["state"] == "succeeded", task.log

    seen = json.loads((tmp_path / "report").read_text())
    assert seen.pop("conf") == conf
    assert seen == {"hadoop": PASSWORD, "option": PASSWORD, "arguments": [PASSWORD]}
    config_maps = str(world.run(world.client.list(CONFIG_MAPS, world.namespace)))
    assert "spark.ui.enabled" in config_maps
    assert "Hunter2" not in str([config_maps, world.applications.versions, world.pods.versions])


@pytest.mark.parametrize("escape", ["urlencode", "tojson"])
def test_a_password_that_a_template_has_escaped_moves_and_is_masked_in_the_rendered_templates(escape):
    mask_secret(password := "Hunter2&p@ss/wörd", is_credential=True)
    env = [{"name": "FOO", "value": "{{ password }}"}]
    spec = {"arguments": [f"{{{{ password | {escape} }}}}"], "driver": {"sidecars": [{"name": "agent", "env": env}]}}
    operator = SparkApplicationOperator(task_id="job", template_spec=manifest(KUBEFLOW, **spec))

    assert "Hunter2" not in json.dumps(sent(operator, password=password).body)
    stored = redact(rendered(operator, context_for(operator, password=password)).template_spec)
    assert "Hunter2" not in str(stored)


def test_an_everyday_word_that_is_masked_but_no_credential_moves_nothing():
    conf = {"spark.sql.warehouse.dir": "s3a://lake/analytics/tables"}

    job = Job(KUBEFLOW, {"sparkConf": dict(conf)}, secret_env={"DB_USER": "analytics"})

    assert job.conf.items() >= conf.items()


def test_an_annotation_is_refused_whatever_it_is_called():
    with pytest.raises(ManifestError, match="license_id"):
        Job(KUBEFLOW, {"driver": {"annotations": {"example.com/license_id": PASSWORD}}})


def test_a_value_that_was_masked_before_can_still_turn_out_to_be_a_credential():
    mask_secret("known-twice")
    mask_secret("known-twice", is_credential=True)

    assert "known-twice" in known_secrets().credentials
