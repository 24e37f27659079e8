"""No override of SparkKubernetesOperator or SparkKubernetesSensor is silently ignored, and no helper is in the way."""

import ast
import inspect
import sys
import warnings
from functools import cached_property

import pytest
from airflow import DAG
from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from airflow.providers.cncf.kubernetes.sensors.spark_kubernetes import SparkKubernetesSensor
from kubernetes.client import Configuration, CoreV1Api

from airflow_spark_lifecycle import SparkApplicationHook, SparkApplicationOperator, SparkApplicationSensor
from airflow_spark_lifecycle.compat import BaseOperator, BaseSensorOperator
from airflow_spark_lifecycle.migration.members import DESCRIBE_THE_JOB
from tests.support.offline import arguments_of, manifest, sent

OPERATOR, SENSOR = SparkApplicationOperator, SparkApplicationSensor
REQUIRED = {OPERATOR: {"template_spec": manifest()}, SENSOR: {"application_name": "report"}}
# Airflow calls or reads these itself, and we call `poke`.
HONOURED = {
    *("dry_run", "execute", "on_kill", "poke", "template_ext", "template_fields", "template_fields_renderers"),
    *("ui_color", "_do_render_template_fields", "_render_nested_template_fields"),
}
# Private copies of arguments, and what one run of theirs remembers.
BOOKKEEPING = {
    *("_config_dict", "_container_logs", "_is_delete_operator_pod", "_keep_pod_after_timeout", "_killed"),
    "_progress_callback",
}


@pytest.fixture(autouse=True)
def _warnings_are_errors():
    warnings.filterwarnings("error", "Task job", UserWarning)


def allow_warning(text):
    warnings.filterwarnings("ignore", f"Task job.*{text}")


def members_of(old_class, base):
    """What the installed provider defines in the class's body, or assigns to `self`, other than its arguments."""
    found = set()
    for each in set(old_class.__mro__) - set(base.__mro__):
        module = ast.parse(inspect.getsource(sys.modules[each.__module__]))
        definition = next(node for node in module.body if getattr(node, "name", None) == each.__name__)
        found |= vars(each).keys()
        for node in ast.walk(definition):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    found.add(node.attr)
    found -= arguments_of(old_class) | BOOKKEEPING | {"_abc_impl"}
    return {name for name in found if "__" not in name}


THEIRS = {
    OPERATOR: members_of(SparkKubernetesOperator, BaseOperator),
    SENSOR: members_of(SparkKubernetesSensor, BaseSensorOperator),
}


def task_of(subclass, **arguments):
    required = REQUIRED[OPERATOR if issubclass(subclass, OPERATOR) else SENSOR]
    return subclass(task_id="job", **required, **arguments)


def mapped_task_of(subclass, **arguments):
    with DAG("mapped", schedule=None):
        return subclass.partial(task_id="job", **arguments).expand(namespace=["jobs"])


def override_of(old_class, name):
    original = inspect.getattr_static(old_class, name, property())
    if isinstance(original, property | cached_property):
        return property(lambda self: None)
    return (lambda self, *args, **kwargs: None) if callable(original) else original


@pytest.mark.parametrize("make", [task_of, mapped_task_of])
@pytest.mark.parametrize("source", ["subclass", "mixin"])
@pytest.mark.parametrize(("ours", "theirs"), [(OPERATOR, SparkKubernetesOperator), (SENSOR, SparkKubernetesSensor)])
def test_every_member_of_the_installed_provider_is_honoured_refused_or_warned_of(ours, theirs, source, make):
    """If a newer provider fails this, list its new members in `migration/members.py`."""
    said = {}
    for name in THEIRS[ours] - HONOURED:
        body = {name: override_of(theirs, name)}
        bases = (type("Mixin", (), body), ours) if source == "mixin" else (ours,)
        with pytest.raises((TypeError, UserWarning), match=rf"(Old|Mixin)\.{name} .*\. [A-Z]") as raised:
            make(type(ours)("Old", bases, {} if source == "mixin" else body))
        said[name] = raised.type

    assert said["hook"] is UserWarning
    assert {name for name in said if said[name] is TypeError} == THEIRS[ours] & DESCRIBE_THE_JOB.keys()
    assert all(hasattr(ours, name) for name in THEIRS[ours] & HONOURED)


class TeamHook(KubernetesHook):
    def get_conn(self):
        raise NotImplementedError


OTHER_HOOKS = {
    "connection": lambda: KubernetesHook(conn_id="other"),
    "kubeconfig": lambda: KubernetesHook(config_file="other.yaml"),
    "dict": lambda: KubernetesHook(config_dict={"current-context": "other"}),
    "configuration": lambda: KubernetesHook(client_configuration=Configuration(host="https://other.invalid")),
    "class": TeamHook,
}


@pytest.mark.parametrize("base", [OPERATOR, SENSOR])
@pytest.mark.parametrize("hook", OTHER_HOOKS)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_hook_for_another_cluster_is_refused_even_if_the_subclass_uses_it(base, hook, when):
    if hook == "dict" and "config_dict" not in inspect.signature(KubernetesHook.__init__).parameters:
        pytest.skip("This version of KubernetesHook takes no config_dict")

    class Elsewhere(base):
        def __init__(self, **kwargs):
            if when == "before":
                self.hook = OTHER_HOOKS[hook]()
            super().__init__(**kwargs)
            if when == "after":
                self.hook = OTHER_HOOKS[hook]()

        def post_execute(self, context, result=None):
            self.hook.get_namespace()

    with pytest.raises(TypeError, match=r"Elsewhere\.hook .*kubernetes_conn_id"):
        task_of(Elsewhere)


def test_a_hook_that_is_set_later_is_refused_before_anything_is_submitted():
    class InExecute(OPERATOR):
        def execute(self, context):
            self.hook = KubernetesHook(conn_id="other")
            return super().execute(context)

    with pytest.raises(TypeError, match=r"InExecute\.hook"):
        sent(task_of(InExecute))


class UsesItsHook(OPERATOR):
    @cached_property
    def hook(self):
        return KubernetesHook(conn_id="team")

    def post_execute(self, context, result=None):
        self.hook.get_namespace()


def test_a_hook_property_that_the_subclass_uses_must_lead_to_the_tasks_cluster():
    allow_warning("hook is not used")
    assert sent(task_of(UsesItsHook, kubernetes_conn_id="team")).spec
    with pytest.raises(TypeError, match=r"UsesItsHook\.hook .*kubernetes_conn_id"):
        sent(task_of(UsesItsHook))


def test_a_hook_property_that_fails_is_warned_of():
    allow_warning("hook is not used")

    class Failing(UsesItsHook):
        @property
        def hook(self):
            raise OSError("no token")

    assert any("Failing.hook raised OSError" in line for line in sent(task_of(Failing)).own_lines)


@pytest.mark.parametrize(
    ("base", "name", "value"),
    [
        (OPERATOR, "client", CoreV1Api.__new__(CoreV1Api)),
        (OPERATOR, "process_pod_deletion", lambda pod, reraise=True: None),
        (OPERATOR, "BASE_CONTAINER_NAME", "main"),
        (SENSOR, "SUCCESS_STATES", ("RUNNING",)),
    ],
)
def test_an_assignment_to_a_task_is_warned_of(base, name, value):
    with pytest.warns(UserWarning, match=rf"\.{name} is not used for the job"):
        setattr(task_of(base), name, value)


def test_an_argument_that_is_assigned_counts_as_if_it_were_given():
    task, sensor = task_of(OPERATOR), task_of(SENSOR)

    task.schedule_timeout_seconds, sensor.attach_log = 12, True
    with pytest.warns(UserWarning, match="env_vars has no effect"):
        task.env_vars = {"A": "b"}
    with pytest.warns(UserWarning, match="callbacks has no effect"):
        task.callbacks = [object]

    assert "env_vars has no effect" in sent(task).log
    assert sent(task).job.origin.options.queue_seconds == 12
    assert sensor.get_logs


def test_an_argument_that_is_a_property_warns():
    class Labelled(OPERATOR):
        labels = property(lambda self: {"team": "data"})

    with pytest.warns(UserWarning, match="labels has no effect"):
        task_of(Labelled)


def test_partial_refuses_and_warns_when_the_dag_is_parsed():
    with pytest.raises(ValueError, match="callbacks is not supported"):
        mapped_task_of(OPERATOR, callbacks=[object])
    with pytest.warns(UserWarning, match="Task job: env_vars has no effect"):
        mapped_task_of(OPERATOR, env_vars={"A": "b"})


def test_partial_leaves_a_subclasss_own_argument_alone():
    allow_warning("callbacks has no effect")

    class Notifies(OPERATOR):
        def __init__(self, *, callbacks, **kwargs):
            super().__init__(**kwargs)
            self.callbacks = callbacks

        def post_execute(self, context, result=None):
            for callback in self.callbacks:
                callback(result)

    assert task_of(Notifies, callbacks=[print]).callbacks == [print]
    assert mapped_task_of(Notifies, callbacks=[print]).partial_kwargs["callbacks"] == [print]


def test_an_override_that_the_subclass_also_calls_warns():
    class Twice(OPERATOR):
        def find_spark_job(self, context):
            return None

        def pre_execute(self, context):
            self.find_spark_job(context)

    with pytest.warns(UserWarning, match=r"Twice\.find_spark_job is not used for the job"):
        task = task_of(Twice)

    assert "find_spark_job" in sent(task).log


def decorated(method):
    return lambda self, context: method(self, context)


class Storage:
    def read(self):
        return "from-storage"


class HasHelpers(OPERATOR):
    """Written for this package, with names that happen to be KubernetesPodOperator's."""

    launcher = "nightly"

    def __init__(self, *, arguments=(), **kwargs):
        super().__init__(**kwargs)
        self.arguments, self.pod, self.remote_pod = arguments, Storage(), None

    @cached_property
    def hook(self):
        return Storage()

    @property
    def client(self):
        return Storage()

    def cleanup(self, context):
        pass

    @staticmethod
    def _clean(text):
        return text.strip()

    @decorated
    def _arguments(self, context):
        return [self.hook.read(), self.client.read(), self.pod.read(), *self.arguments]

    def edit_manifest(self, manifest, context):
        manifest["spec"]["arguments"] = self._arguments(context)
        return manifest


def test_helpers_that_only_share_a_name_go_on_working():
    with pytest.warns(UserWarning, match="Task job"):
        result, _ = sent(task_of(HasHelpers, arguments=["own"])), mapped_task_of(HasHelpers)

    assert result.spec["arguments"] == ["from-storage"] * 3 + ["own"]
    assert not [line for line in result.own_lines if ".launcher" in line or ".pod " in line]


@pytest.mark.parametrize("hook", [KubernetesHook, SparkApplicationHook])
def test_a_hook_for_the_tasks_own_cluster_is_left_alone(hook):
    class Same(OPERATOR):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.hook = hook(self.kubernetes_conn_id)

        def post_execute(self, context, result=None):
            self.hook.get_namespace()

    assert sent(task_of(Same, kubernetes_conn_id="team")).spec


def test_a_mixin_that_comes_last_overrode_nothing():
    class Tidy:
        def process_pod_deletion(self, pod):
            pass

    class Last(OPERATOR, Tidy):
        pass

    assert sent(task_of(Last)).spec
