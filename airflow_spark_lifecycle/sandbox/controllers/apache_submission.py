"""From an Apache SparkApplication to the driver of one attempt."""

import copy
import hashlib

from airflow_spark_lifecycle.kube.resources import Object, Ref, Resource, dig
from airflow_spark_lifecycle.sandbox.controllers import spark_submit
from airflow_spark_lifecycle.sandbox.controllers.spark_submit import K8S, extend
from airflow_spark_lifecycle.sandbox.stand_in import fault_is_set, key_of

APPLICATIONS = Resource("spark.apache.org/v1", "sparkapplications", "SparkApplication")
APP_NAME_LABEL = "spark.operator/spark-app-name"

_LONGEST_ID = 46


def plan(application: Object, attempt: int) -> spark_submit.Plan:
    spec = application["spec"]
    namespace, name = key_of(application)
    main_file = spec.get("jars") or (spec.get("pyFiles") or "").partition(",")[0] or "spark-internal"
    planned = spark_submit.plan(
        spark_submit.Submission(
            namespace=namespace,
            name=name,
            main_file=main_file,
            main_class=spec.get("mainClass"),
            arguments=list(map(str, spec.get("driverArgs") or ())),
            conf=_conf(application, attempt),
            driver_template=_template(spec, "driver") or {"spec": {"containers": []}},
            executor_template=_template(spec, "executor"),
        )
    )
    if not fault_is_set(application, "no-owner"):
        owner = {**Ref.to(APPLICATIONS, application).as_owner(), "blockOwnerDeletion": True}
        extend(planned.driver["metadata"], "ownerReferences", [owner])
    return planned


def _template(spec: Object, role: str) -> Object | None:
    template: Object | None = copy.deepcopy(dig(spec, f"{role}Spec", "podTemplateSpec"))
    if template is None:
        file = dig(spec, "sparkConf", f"{K8S}.{role}.podTemplateFile")
        return spark_submit.read_template(file) if file else None
    if "spec" in template:
        template["spec"].setdefault("containers", [])
    return template


def _conf(application: Object, attempt: int) -> dict[str, str]:
    spec, name = application["spec"], application["metadata"]["name"]
    version = dig(spec, "runtimeVersions", "sparkVersion") or "UNKNOWN"
    conf = {key: str(value) for key, value in (spec.get("sparkConf") or {}).items()}
    conf |= {key: conf[key].replace("{{SPARK_VERSION}}", version) for key in conf if key.endswith("container.image")}
    conf.setdefault("spark.app.id", _application_id(name, attempt))
    conf.setdefault(f"{K8S}.driver.pod.name", f"{conf['spark.app.id']}-driver")
    if dig(spec, "applicationTolerations", "restartConfig", "restartPolicy") in (None, "Never"):
        conf.setdefault(f"{K8S}.executor.deleteOnTermination", "false")
    for subject in ("driver", "driver.service", "executor"):
        conf[f"{K8S}.{subject}.label.spark.operator/name"] = "spark-kubernetes-operator"
        conf[f"{K8S}.{subject}.label.{APP_NAME_LABEL}"] = name
    return conf


def _application_id(name: str, attempt: int) -> str:
    plain = f"{name}-{attempt}"
    return plain if len(plain) <= _LONGEST_ID else f"{name[:9]}-{hashlib.sha256(plain.encode()).hexdigest()[:36]}"
