"""Airflow's simple auth manager has no role that may see a task but not its XComs, as other auth managers do."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class AuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, access_entity=None, **arguments):
        if user.username == "without_xcoms" and access_entity == DagAccessEntity.XCOM:
            return False
        return super().is_authorized_dag(user=user, access_entity=access_entity, **arguments)
