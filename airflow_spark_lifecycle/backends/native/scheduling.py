"""What the driver runs on, and as whom: image, resources, node, scheduler and service account."""

from airflow_spark_lifecycle.backends.native.conf import (
    Conf,
    choice,
    factor,
    integer,
    mebibytes,
    quantity,
    split,
    with_prefix,
)
from airflow_spark_lifecycle.backends.native.draft import Draft
from airflow_spark_lifecycle.backends.native.values import check_label
from airflow_spark_lifecycle.errors import ManifestError

_RESOURCES = "spark.driver.resource."


def add_image(draft: Draft) -> None:
    conf = draft.conf
    draft.container["image"] = _image(conf, "driver")
    if not any(conf.get(key, "").startswith("local") for key in ("spark.master", "spark.kubernetes.driver.master")):
        _image(conf, "executor")
    policy = choice(conf, "spark.kubernetes.container.image.pullPolicy", "IfNotPresent", "Always", "Never")
    draft.container["imagePullPolicy"] = policy
    for name in split(conf.get("spark.kubernetes.container.image.pullSecrets", "")):
        draft.spec.setdefault("imagePullSecrets", []).append({"name": name})


def add_resources(draft: Draft) -> None:
    conf = draft.conf
    resources = draft.container.setdefault("resources", {})
    requests, limits = resources.setdefault("requests", {}), resources.setdefault("limits", {})
    requests["cpu"] = str(integer(conf, "spark.driver.cores", 1))
    for amounts, key in ((requests, "request.cores"), (limits, "limit.cores")):
        if f"spark.kubernetes.driver.{key}" in conf:
            amounts["cpu"] = quantity(conf, f"spark.kubernetes.driver.{key}")
    requests["memory"] = limits["memory"] = f"{_memory_with_overhead(conf)}Mi"
    for name in dict.fromkeys(key.partition(".")[0] for key in with_prefix(conf, _RESOURCES)):
        amount, vendor = f"{_RESOURCES}{name}.amount", f"{_RESOURCES}{name}.vendor"
        if amount not in conf or vendor not in conf:
            raise ManifestError(f"{amount} and {vendor} are both required.")
        limits[f"{conf[vendor]}/{name}"] = str(integer(conf, amount, 0, least=0))


def add_placement(draft: Draft) -> None:
    conf = draft.conf
    for prefix in ("spark.kubernetes.node.selector.", "spark.kubernetes.driver.node.selector."):
        for key, value in with_prefix(conf, prefix).items():
            check_label(prefix + key, key, value)
            draft.spec.setdefault("nodeSelector", {})[key] = value
    if scheduler := conf.get("spark.kubernetes.driver.scheduler.name", conf.get("spark.kubernetes.scheduler.name")):
        draft.spec["schedulerName"] = scheduler
    if account := conf.get("spark.kubernetes.authenticate.driver.serviceAccountName"):
        draft.spec.pop("serviceAccount", None)
        draft.spec["serviceAccountName"] = account


def _image(conf: Conf, role: str) -> str:
    image = conf.get(f"spark.kubernetes.{role}.container.image") or conf.get("spark.kubernetes.container.image")
    if not image:
        raise ManifestError(f"image is required, or spark.kubernetes.{role}.container.image.")
    return image


def _memory_with_overhead(conf: Conf) -> int:
    heap = mebibytes(conf, "spark.driver.memory", 1024)
    share = factor(conf, "spark.driver.memoryOverheadFactor", float(conf["spark.kubernetes.memoryOverheadFactor"]))
    overhead = max(int(share * heap), mebibytes(conf, "spark.driver.minMemoryOverhead", 384))
    return heap + mebibytes(conf, "spark.driver.memoryOverhead", overhead)
