"""Adds the tab to Airflow. Every worker and triggerer loads this, so it imports next to nothing, not even `compat`."""

from airflow.plugins_manager import AirflowPlugin

from airflow_spark_lifecycle.ui.static_app import StaticApp

# With no leading slash, a browser resolves these against Airflow's base URL, which may have a path.
_FOLDER = "spark-lifecycle"
# Airflow 3.1 doesn't escape the values. Only a run id can hold any character, so it comes last.
_PAGE = f"{_FOLDER}/index.html?dag_id={{DAG_ID}}&task_id={{TASK_ID}}&map_index={{MAP_INDEX}}&run_id={{RUN_ID}}"


class SparkTabPlugin(AirflowPlugin):
    name = "spark_lifecycle"

    if hasattr(AirflowPlugin, "external_views"):  # From Airflow 3.1.
        fastapi_apps = [{"name": "Spark tab", "app": StaticApp(), "url_prefix": f"/{_FOLDER}"}]
        external_views = [
            {
                "name": "Spark",
                "destination": "task_instance",
                "url_route": "spark-lifecycle",
                "href": _PAGE,
                "icon": f"{_FOLDER}/icon.svg",
                "icon_dark_mode": f"{_FOLDER}/icon-dark.svg",
            }
        ]
