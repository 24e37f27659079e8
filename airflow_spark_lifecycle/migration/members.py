"""The members of `SparkKubernetesOperator` and its sensor that don't exist here, each with what to do instead.

They are those of the Kubernetes provider from 10.5.0 on, with all that is inherited from `KubernetesPodOperator`.
"""

from __future__ import annotations


def _each(names: str, advice: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), advice)


_CONNECTION = (
    "Choose the cluster with kubernetes_conn_id, in_cluster, config_file or cluster_context, which the triggerer "
    "can use too. For requests of your own, make a KubernetesHook under another name."
)
_EDIT = "Override edit_manifest, which can change the manifest and its name."

# These decide what is submitted. Ignoring an override would submit the wrong job, even if the subclass calls it too.
DESCRIBE_THE_JOB = _each("create_job_name manage_template_specs template_body", _EDIT)

OF_OPERATOR = {
    **DESCRIBE_THE_JOB,
    **_each(
        """build_pod_request_obj get_or_create_pod get_or_create_spark_crd launcher pod_request_obj
        _get_ti_pod_labels _set_name _setup_spark_configuration""",
        _EDIT,
    ),
    **_each(
        """client convert_config_file_to_dict custom_obj_api hook pod_manager
        _handle_api_exception _incluster_namespace _refresh_cached_properties""",
        _CONNECTION,
    ),
    **_each(
        """find_pod find_spark_job log_matching_pod patch_already_checked POD_CHECKED_KEY process_duplicate_label_pods
        _build_find_pod_label_selector _get_field_selector _get_most_recent_pod_index _get_pod_from_task_state_store
        _persist_pod_identity_to_task_state_store _resume_stats_tags _try_numbers_match""",
        "Remove it: a retry adopts the task's own application, unless reattach_on_restart=False.",
    ),
    **_each(
        "await_init_containers_completion await_pod_completion await_pod_start execute_sync",
        "Override execute, or limit the wait with startup_timeout_seconds and execution_timeout.",
    ),
    **_each(
        "execute_async invoke_defer_method MAX_REDEFER_ATTEMPTS trigger_reentry",
        "Override execute for what comes before a deferral, and execute_complete for what comes after it.",
    ),
    **_each(
        "cleanup post_complete_action POST_TERMINATION_TIMEOUT process_pod_deletion _clean",
        "Use delete_on_termination or keep_on_failure, and Airflow's callbacks for any clean-up of your own.",
    ),
    **_each(
        "is_istio_enabled ISTIO_CONTAINER_NAME kill_istio_sidecar KILL_ISTIO_PROXY_SUCCESS_MSG",
        "Remove it: the task ends with the driver's container, and a sidecar is then stopped.",
    ),
    **_each(
        "extract_xcom pod remote_pod _push_xcom_with_fan_out",
        "Use what the task returns, or its XComs outcome, pod_name and pod_namespace.",
    ),
    **_each(
        "BASE_CONTAINER_NAME _read_pod_container_states _read_pod_events _write_logs",
        "Remove it: the driver's container is found under any name, and its log and events reach the task log.",
    ),
}

OF_SENSOR = {
    "hook": _CONNECTION,
    "_log_driver": "Use attach_log, which copies the driver's log as it is written.",
    **_each(
        "FAILURE_STATES SUCCESS_STATES",
        "The driver's exit decides, and UNKNOWN is waited out. To wait for something else, override poke.",
    ),
}

# A subclass may well use these words for something else.
COMMON_ATTRIBUTES = frozenset({"client", "hook", "launcher", "pod", "remote_pod"})
