"""The arguments of `SparkKubernetesOperator` that do nothing here. Each is accepted with a warning, or refused."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

_Init = TypeVar("_Init", bound=Callable[..., None])

_POD_ARGUMENTS = """
    active_deadline_seconds affinity annotations arguments automount_service_account_token cmds configmaps
    container_resources container_security_context dns_config dnspolicy env_from env_vars full_pod_spec host_aliases
    hostname hostnetwork image_pull_policy image_pull_secrets init_containers labels node_selector pod_runtime_info_envs
    pod_template_dict pod_template_file ports priority_class_name runtime_class_name schedulername secrets
    security_context service_account_name subdomain termination_message_policy tolerations volume_mounts volumes
"""
_NOTHING_POLLS = "the application is watched, and its log streamed"
_EVENTS = "the task log has a timeline, and a failure comes with its evidence"
_DRIVERS_LOG = "the log is the driver container's, as it is written"

IGNORED = {
    **dict.fromkeys(_POD_ARGUMENTS.split(), "as in SparkKubernetesOperator, only the manifest describes the pods"),
    **dict.fromkeys(("poll_interval", "logging_interval", "startup_check_interval_seconds"), _NOTHING_POLLS),
    **dict.fromkeys(("log_events_on_failure", "log_events_on_startup", "log_pod_spec_on_failure"), _EVENTS),
    **dict.fromkeys(("base_container_name", "container_logs", "container_name_log_prefix_enabled"), _DRIVERS_LOG),
    **dict.fromkeys(("on_finish_action", "is_delete_operator_pod"), "use delete_on_termination or keep_on_failure"),
    "base_container_status_polling_interval": _NOTHING_POLLS,
    "durable": "use reattach_on_restart",
    "progress_callback": "SparkKubernetesOperator doesn't call it either",
    "success_run_history_limit": "SparkKubernetesOperator doesn't use it either",
    "trigger_kwargs": "they are for KubernetesPodOperator's trigger",
    "xcom_sidecar_container_security_context": "there is no XCom sidecar",
}

REFUSED = {
    "callbacks": "use edit_manifest, or Airflow's own on_success_callback and on_failure_callback",
    "init_container_logs": "an init container's log is shown when it fails, and only then",
    "log_formatter": "the triggerer can't run a DAG's code, so use a formatter in Airflow's logging configuration",
    "on_kill_action": "a killed task stops its job, so use wait_for_completion=False and a sensor to let one live on",
}

UNUSED = IGNORED | REFUSED

# Arguments that have no effect when another is set.
_OVERRULED_BY = {
    "schedule_timeout_seconds": "queue_timeout_seconds",
    "template_spec": "application_file",
    "watch": "wait_for_completion",
}


def naming_unused_arguments(init: _Init) -> _Init:
    """Add the unused arguments to the signature, which Airflow reads to apply `default_args` and check `partial()`."""
    signature = inspect.signature(init)
    *own, kwargs = signature.parameters.values()
    unused = (inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in UNUSED)
    init.__signature__ = signature.replace(parameters=[*own, *unused, kwargs])  # type: ignore[attr-defined]
    return init


def from_default_args(arguments: Mapping[str, Any], default_args: Mapping[str, Any] | None) -> frozenset[str]:
    """The arguments that came from `default_args`. They may be meant for the DAG's other operators."""
    return frozenset(name for name, value in (default_args or {}).items() if arguments.get(name, ...) is value)


def warnings_for(arguments: Mapping[str, Any], from_defaults: frozenset[str] = frozenset()) -> dict[str, str]:
    """A warning for each unused argument. Raises `ValueError` for a refused one that the task itself sets."""
    given = {name: value for name, value in arguments.items() if value is not None}
    asked = [name for name in REFUSED if given.get(name) and (name, given[name]) != ("on_kill_action", "delete_pod")]
    if refused := [f"{name} is not supported: {REFUSED[name]}." for name in asked if name not in from_defaults]:
        raise ValueError(" ".join(refused))
    reasons = {name: UNUSED[name] for name in (*IGNORED, *asked) if name in given}
    for name, other in _OVERRULED_BY.items():
        if name in given and given.get(other, "") != "" and given[other] is not given[name]:
            reasons[name] = f"{other} is set too"
    return {name: f"{name} has no effect: {reason}." for name, reason in reasons.items()}
