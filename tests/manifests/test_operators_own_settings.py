"""What a Spark operator sets, reads or runs itself, beside a profile and the job's arguments."""

import subprocess

import pytest

from airflow_spark_lifecycle import ManifestError, SparkApplicationOperator, SparkProfile
from airflow_spark_lifecycle.masking import secrets_in
from airflow_spark_lifecycle.sandbox.node.launch import expand
from tests.support.manifests import K8S, MINIMAL, driver_of, submitted
from tests.support.offline import KUBEFLOW, STACKABLE, sent

DYNAMIC = "spark.dynamicAllocation"
LOG4J = "-Dlog4j.configurationFile=/stackable/log_config/log4j2.properties"
SIZES = {
    "spark.driver.memory": "2048",
    "spark.driver.cores": 2,
    "spark.executor.memory": "16g",
    "spark.executor.memoryOverhead": "512mb",
    "spark.executor.cores": 4,
    "spark.executor.instances": 10,
    f"{K8S}.executor.request.cores": "3500m",
    f"{K8S}.executor.limit.cores": 5,
    f"{K8S}.memoryOverheadFactor": 0.2,
}
every_role = pytest.mark.parametrize("role", ["driver", "executor"])


@every_role
def test_a_profile_adds_to_stackables_java_options_and_class_path(role):
    conf = {"extraJavaOptions": '-Da="$b c" -Xss4m', "defaultJavaOptions": "-Dd=e", "extraClassPath": "/team/*"}
    profile = SparkProfile(conf={f"spark.{role}.{name}": value for name, value in conf.items()})

    spec = submitted(STACKABLE, profile=profile).spec

    assert f"spark.{role}.extraJavaOptions" not in spec["sparkConf"]
    assert spec[role]["jvmArgumentOverrides"] == {"add": [r"-Da=\"\$b c\" -Xss4m"]}
    assert spec["sparkConf"][f"spark.{role}.defaultJavaOptions"] == f"{LOG4J} -Dd=e"
    assert spec["sparkConf"][f"spark.{role}.extraClassPath"] == "/team/*:/stackable/spark/extra-jars/*"


@every_role
def test_a_profiles_java_options_outlast_a_stackable_template(role):
    metadata = {"namespace": "jobs", "annotations": {"spark-application.template.merge": "true"}}
    body = {"apiVersion": STACKABLE, "kind": "SparkApplication", "metadata": metadata, "spec": MINIMAL[STACKABLE]}
    profile = SparkProfile(conf={f"spark.{role}.extraJavaOptions": "-Da=$b", f"spark.{role}.defaultJavaOptions": "-Dc"})

    conf = sent(SparkApplicationOperator(task_id="job", template_spec=body, profile=profile)).spec["sparkConf"]

    assert f"spark.{role}.extraJavaOptions" not in conf
    assert conf[f"spark.{role}.defaultJavaOptions"] == rf"{LOG4J} -Dc -Da=\$b"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["$5", "`echo a`", "$(echo)", "${a.b}", "$$", "$(PATH)"], "$5|`echo|a`|$(echo)|${a.b}|$$|$(PATH)"),
        (["a;b", "a&b", "(a)", "/*", "~", "#a", "{a,b}", "a\nb"], "a;b|a&b|(a)|/*|~|#a|{a,b}|a|b"),
        (["--input 's3a://a/trip data'", "", "''", "é"], "--input|s3a://a/trip data||é"),
        (["'$$ $(PATH) \\'", r'"\$a \"b\" \d $c"', r"a\ b\$", "a \\\n b"], r'$$ $(PATH) \|$a "b" \d $c|a b$|a|b'),
        (["'a", "b'"], "a b"),
    ],
)
def test_stackables_script_splits_arguments_and_expands_nothing(args, expected, tmp_path):
    result = submitted(STACKABLE, {"args": args})

    script = expand("printf '%s|' " + " ".join(result.spec["args"]), {"PATH": "expanded"})
    assert subprocess.check_output(["bash", "-euc", script], text=True, cwd=tmp_path) == f"{expected}|"
    words = expected.split("|")
    assert driver_of(result)["spec"]["containers"][-1]["args"][-len(words) :] == words


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["O'Brien"], "spec.args has a quote"),
        (["a\\"], "spec.args has a quote"),
        *(([each], "spec.args names DAY") for each in ("$DAY", '--day "${DAY}"', "$(DAY)")),
    ],
)
def test_stackable_arguments_that_would_not_arrive_as_meant_are_refused(args, message):
    with pytest.raises(ManifestError, match=message):
        submitted(STACKABLE, {"args": args, "env": [{"name": "DAY", "value": "1"}]})


@pytest.mark.parametrize("scheduler", [{}, {"batchScheduler": "yunikorn"}])
def test_kubeflows_dynamic_allocation_stays_off_under_a_profile(scheduler):
    profile = SparkProfile(conf={f"{DYNAMIC}.enabled": True, f"{DYNAMIC}.minExecutors": 2})

    spec = submitted(KUBEFLOW, {"dynamicAllocation": {"enabled": False}, **scheduler}, profile=profile).spec

    assert spec["dynamicAllocation"] == {"enabled": False}
    assert f"{DYNAMIC}.enabled" not in spec["sparkConf"]


def test_kubeflows_limits_count_when_a_profile_turns_dynamic_allocation_on():
    conf = {"enabled": True, "maxExecutors": 50, "shuffleTracking.enabled": False}
    profile = SparkProfile(conf={f"{DYNAMIC}.{name}": value for name, value in conf.items()})

    spec = submitted(KUBEFLOW, {"dynamicAllocation": {"maxExecutors": 5}}, profile=profile).spec

    assert spec["dynamicAllocation"] == {"enabled": True, "maxExecutors": 5, "shuffleTrackingEnabled": False}


def test_a_batch_scheduler_finds_a_profiles_sizes_in_kubeflows_fields():
    profile = SparkProfile(conf={**SIZES, f"{DYNAMIC}.enabled": True, f"{DYNAMIC}.minExecutors": 12})

    spec = submitted(KUBEFLOW, {"batchScheduler": "volcano"}, profile=profile).spec

    assert spec["driver"].items() >= {"memory": "2048M", "cores": 2}.items()
    assert spec["executor"].items() >= {"memory": "16G", "memoryOverhead": "512M", "instances": 10}.items()
    assert spec["executor"].items() >= {"cores": 4, "coreRequest": "3500m", "coreLimit": "5"}.items()
    assert (spec["memoryOverheadFactor"], spec["dynamicAllocation"]) == ("0.2", {"enabled": True, "minExecutors": 12})


def test_the_manifests_sizes_stay_under_a_batch_scheduler():
    own = {"batchScheduler": "volcano", "executor": {"memory": "1g"}, "sparkConf": {"spark.executor.cores": "1"}}

    spec = submitted(KUBEFLOW, own, profile=SparkProfile(conf={**SIZES, "spark.executor.instances": 0})).spec

    assert (spec["executor"]["memory"], spec["driver"]["cores"]) == ("1g", 2)
    assert not spec["executor"].keys() & {"cores", "instances"}


@pytest.mark.parametrize("args", [["--password=hun*ter#2$x"], ["--password", "hun*ter#2$x"]])
def test_a_password_in_stackables_escaped_arguments_is_still_found(args):
    assert "hun*ter#2$x" in secrets_in(submitted(STACKABLE, {"args": args}).spec)
