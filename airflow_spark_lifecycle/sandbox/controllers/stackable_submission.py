"""From a Stackable SparkApplication to its submit Job, and to the driver that the Job's pod would create."""

import copy
import re
import shlex
from typing import Any

from airflow_spark_lifecycle.kube.resources import JOBS, Object, Ref, Resource, dig
from airflow_spark_lifecycle.sandbox.controllers import spark_submit
from airflow_spark_lifecycle.sandbox.controllers.spark_submit import K8S
from airflow_spark_lifecycle.sandbox.stand_in import FAULT_PREFIX, key_of

APPLICATIONS = Resource("spark.stackable.tech/v1alpha1", "sparkapplications", "SparkApplication")
INSTANCE_LABEL = "app.kubernetes.io/instance"
MANAGED_BY = {"app.kubernetes.io/managed-by": "spark.stackable.tech_sparkapplication"}
OUTPUT_ANNOTATION = FAULT_PREFIX + "output"
"""Once a submit pod has this, it prints it and exits: with 0 if it is `SUBMITTED`."""
SUBMITTED = "Submitted."

_ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
_RBAC = "rbac.authorization.k8s.io"
_ROLES = Resource(f"{_RBAC}/v1", "roles", "Role")
_BINDINGS = Resource(f"{_RBAC}/v1", "rolebindings", "RoleBinding")
_SUBMIT_SCRIPT = (
    "trap 'exit 143' TERM; until [ -s /submission/output ]; do sleep 0.05; done; "
    f"cat /submission/output; echo; grep -qx {SUBMITTED} /submission/output"
)
_JOB_TTL_SECONDS = 600


def belongings(application: Object) -> list[tuple[Resource, Object]]:
    """What the application owns, the Job last."""
    namespace, name = key_of(application)
    owner = {**Ref.to(APPLICATIONS, application).as_owner(), "controller": True}
    metadata = {"name": name, "labels": _labels(name), "ownerReferences": [owner]}
    rule = {
        "apiGroups": [""],
        "resources": ["pods", "configmaps", "services", "persistentvolumeclaims"],
        "verbs": ["*"],
    }
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    job = {
        "template": _submit_template(application),
        "backoffLimit": dig(application, "spec", "job", "config", "retryOnFailureCount") or 0,
        "ttlSecondsAfterFinished": _JOB_TTL_SECONDS,
    }
    parts: dict[Resource, Object] = {_ACCOUNTS: {}, _ROLES: {"rules": [rule]}, _BINDINGS: binding, JOBS: {"spec": job}}
    return [(resource, {"metadata": metadata, **body}) for resource, body in parts.items()]


def plan(application: Object) -> spark_submit.Plan:
    spec = application["spec"]
    namespace, name = key_of(application)
    conf = {
        f"{K8S}.container.image": _image(spec),
        f"{K8S}.memoryOverheadFactor": "0.0",
        "spark.driver.extraClassPath": "/stackable/spark/extra-jars/*",
        "spark.executor.instances": dig(spec, "executor", "replicas") or 1,
    }
    for role in ("driver", "executor"):
        conf[f"{K8S}.{role}.podTemplateContainerName"] = "spark"
        conf[f"{K8S}.{role}.request.cores"] = dig(spec, role, "config", "resources", "cpu", "min") or "250m"
    return spark_submit.plan(
        spark_submit.Submission(
            namespace=namespace,
            name=name,
            # Every image is taken for the stock one.
            main_file=spec["mainApplicationFile"].replace("local:///stackable/spark/", "local:///opt/spark/"),
            main_class=spec.get("mainClass"),
            arguments=_words(" ".join(spec.get("args") or ())),
            conf={key: str(value) for key, value in (conf | _through_bash(spec.get("sparkConf") or {})).items()},
            driver_template=_spark_template(application, "driver"),
            executor_template=_spark_template(application, "executor"),
        )
    )


def _through_bash(conf: Object) -> dict[str, str]:
    """Each property is pasted between double quotes. Nothing is expanded here, but `${a.b}` fails as it does there."""

    def read(text: object) -> str:
        if re.search(r"(?<!\\)\$\{\w+\.", str(text)):
            raise spark_submit.SubmissionFailed("/bin/bash: bad substitution")
        return re.sub(r'\\([\\"$`])|"', r"\1", str(text))

    return {read(key): read(value) for key, value in conf.items()}


def _words(script: str) -> list[str]:
    """Split as by bash, but nothing is expanded. `shlex` would keep some backslashes that bash drops."""
    dropped = {"\\$": "$", "\\`": "`", "\\\n": ""}

    def read(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == "'" else re.sub(r"(?s)\\.", lambda m: dropped.get(m[0], m[0]), match[0])

    return shlex.split(re.sub(r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.""", read, script))


def _labels(name: str) -> dict[str, str]:
    return {INSTANCE_LABEL: name, **MANAGED_BY}


def _image(spec: Object) -> str:
    image = spec["sparkImage"]
    return str(image.get("custom") or f"oci.stackable.tech/sdp/spark-k8s:{image['productVersion']}")


def _submit_template(application: Object) -> Object:
    output = {"path": "output", "fieldRef": {"fieldPath": f"metadata.annotations['{OUTPUT_ANNOTATION}']"}}
    container = {
        "name": "spark-submit",
        "image": _image(application["spec"]),
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", _SUBMIT_SCRIPT],
        "volumeMounts": [{"name": "submission", "mountPath": "/submission"}],
    }
    volumes = [{"name": "submission", "downwardAPI": {"items": [output]}}]
    return _template(application, "job", {"containers": [container], "volumes": volumes, "restartPolicy": "Never"})


def _spark_template(application: Object, role: str) -> Object:
    """No owner: deleting the application leaves these pods running."""
    spec = application["spec"]
    overrides = [{"name": name, "value": value} for name, value in (dig(spec, role, "envOverrides") or {}).items()]
    container = {
        "name": "spark",
        "env": _merged(spec.get("env") or [], overrides),
        "volumeMounts": dig(spec, role, "config", "volumeMounts") or [],
    }
    pod_spec = {"containers": [container], "volumes": spec.get("volumes") or []}
    spark_submit.extend(pod_spec, "imagePullSecrets", spec["sparkImage"].get("pullSecrets"))
    return _template(application, role, pod_spec)


def _template(application: Object, role: str, pod_spec: Object) -> Object:
    name = application["metadata"]["name"]
    own = {"metadata": {"labels": _labels(name)}, "spec": {**pod_spec, "serviceAccountName": name}}
    return dict(copy.deepcopy(_merged(own, dig(application, "spec", role, "podOverrides") or {})))


def _merged(base: Any, overrides: Any) -> Any:
    """Mappings merge by key and lists of named things by name. Anything else is replaced."""
    if isinstance(base, dict) and isinstance(overrides, dict):
        return {**base, **{key: _merged(base.get(key), value) for key, value in overrides.items()}}
    if _is_named_list(base) and _is_named_list(overrides):
        return list(_merged(*({each["name"]: each for each in side} for side in (base, overrides))).values())
    return overrides


def _is_named_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) and "name" in each for each in value)
