"""The base class of the operator and the sensor that take the place of the Kubernetes provider's."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from airflow_spark_lifecycle.migration.members import COMMON_ATTRIBUTES, DESCRIBE_THE_JOB
from airflow_spark_lifecycle.tasks.waiting import WaitingTask

_PLAIN_DATA = (str, int, float, list, tuple, set, dict, type(None))
# By name, since importing these classes would load the Kubernetes clients.
_KUBERNETES_MODULES = ("kubernetes.", "kubernetes_asyncio.", "airflow.providers.cncf.kubernetes.")


class LegacyTask(WaitingTask):
    """Warns of whatever a subclass defines or assigns that only the old class would have used.

    It refuses what would have submitted another job, or to another cluster.
    """

    _old_members: ClassVar[Mapping[str, str]] = {}
    _renamed_arguments: ClassVar[Mapping[str, str]] = {}
    """Old names of arguments, with ours. Assigning to the old one sets both."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._legacy_warnings: tuple[str, ...] = ()
        self._add_legacy_warnings(self._check_legacy_class())
        # A subclass may have assigned these before it called us.
        self._add_legacy_warnings([self._check_legacy_assignment(name, value) for name, value in vars(self).items()])

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        # Airflow makes no instance of a mapped task until it runs.
        for text in (*cls._check_legacy_class(), *cls._check_legacy_arguments(kwargs)):
            warnings.warn(f"Task {kwargs.get('task_id')}: {text}", stacklevel=2)
        return super().partial(**kwargs)

    def __setattr__(self, key: str, value: Any) -> None:
        if "_legacy_warnings" in vars(self):
            self._add_legacy_warnings([self._check_legacy_assignment(key, value)])
            if key in self._renamed_arguments and value is not None:
                super().__setattr__(self._renamed_arguments[key], value)
        super().__setattr__(key, value)

    @classmethod
    def _own_classes(cls) -> tuple[type, ...]:
        ours = next(each for each in cls.__mro__ if "_old_members" in vars(each))
        return cls.__mro__[: cls.__mro__.index(ours)]

    @classmethod
    def _overrides(cls) -> dict[str, type]:
        """Returns each name that the subclass or a mixin defines, with the class that wins."""
        return {name: each for each in reversed(cls._own_classes()) for name in vars(each)}

    @classmethod
    def _check_legacy_class(cls) -> Iterable[str]:
        for name, owner in cls._overrides().items():
            if name in DESCRIBE_THE_JOB and name in cls._old_members:
                raise TypeError(f"{owner.__name__}.{name} would never be used. {cls._old_members[name]}")
            is_data = name in COMMON_ATTRIBUTES and isinstance(vars(owner)[name], _PLAIN_DATA)
            if name in cls._old_members and not is_data:
                yield cls._unused(name, owner)

    @classmethod
    def _check_legacy_arguments(cls, arguments: Mapping[str, Any]) -> Iterable[str]:
        return ()

    def _check_legacy_assignment(self, name: str, value: Any) -> str | None:
        if name not in self._old_members or value is None:
            return None
        stock = [each for each in type(value).__mro__ if each.__module__.startswith(_KUBERNETES_MODULES)]
        if name == "hook" and (hook_class := next((each for each in stock if each.__name__ == "KubernetesHook"), None)):
            if not self._leads_to_own_cluster(value, hook_class):
                raise TypeError(
                    f"{type(self).__name__}.hook would never be used for the job. {self._old_members[name]}"
                )
            if type(value) is hook_class:
                return None  # Only a class of your own can do more than the task does anyway.
        return None if name in COMMON_ATTRIBUTES and not stock else self._unused(name, type(self))

    def _leads_to_own_cluster(self, hook: Any, stock_class: Any) -> bool:
        has_own_configuration = getattr(hook, "config_dict", None) or hook.client_configuration
        if has_own_configuration or type(hook).get_conn is not stock_class.get_conn:
            return False
        own = {name: getattr(self, name) for name in ("in_cluster", "config_file", "cluster_context")}
        own["conn_id"] = self.kubernetes_conn_id
        return all((getattr(hook, name, None) or value) == value for name, value in own.items())

    @classmethod
    def _unused(cls, name: str, owner: type) -> str:
        said = f"{owner.__name__}.{name} is not used for the job; if it is only for your own code, rename it."
        return f"{said} {cls._old_members[name]}"

    def _add_legacy_warnings(self, texts: Iterable[str | None], *, only_in_log: bool = False) -> None:
        for text in filter(None, texts):
            if text not in self._legacy_warnings:
                vars(self)["_legacy_warnings"] = (*self._legacy_warnings, text)
                if not only_in_log:
                    warnings.warn(f"Task {self.task_id}: {text}", stacklevel=3)

    def _recheck_legacy_use(self) -> None:
        """Repeats the warnings in the task log. Only now can a `hook` property be asked for its cluster."""
        if "hook" in self._overrides():
            try:
                # On a copy, so that nothing is cached before the subclass is ready for it.
                hook = copy.copy(self).hook  # type: ignore[attr-defined]
            except Exception as error:
                self.log.warning(
                    "%s.hook raised %s, so we can't tell where it leads.", type(self).__name__, type(error).__name__
                )
            else:
                self._check_legacy_assignment("hook", hook)
        for text in self._legacy_warnings:
            self.log.warning("%s", text)
