"""A connection that works for `KubernetesHook` works for us, and takes the same way, or is refused by name."""

import base64
import contextlib
import json
import os
import ssl
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.secrets import BaseSecretsBackend
from kubernetes.client import Configuration
from kubernetes.config import incluster_config, kube_config

from airflow_spark_lifecycle import SparkApplicationHook, compat
from airflow_spark_lifecycle.kube import credentials
from airflow_spark_lifecycle.kube.api_errors import InvalidConnection, Unauthorized
from tests.hooks.forward_proxy import PASSWORD, forward_proxy
from tests.support.gateway import ExecPlugin, give_up_on_unproven_credentials_at_once


class Site:
    """A gateway, and a connection to it that each case edits."""

    def __init__(self, gateway, monkeypatch, stack):
        self.gateway, self.monkeypatch, self._stack = gateway, monkeypatch, stack
        self.cluster, self.user = dict(gateway.cluster), {"token": gateway.token}
        self.path = gateway.folder / "edited"
        self.extra = {"kube_config_path": str(self.path)}
        self.tunnels = []

    def add_proxy(self, **options):
        proxy = self._stack.enter_context(forward_proxy(self.cluster["server"], **options))
        self.tunnels = proxy.tunnels
        return proxy.address

    def kubeconfig(self):
        return {
            "current-context": "first",
            "contexts": [{"name": "first", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": self.cluster}],
            "users": [{"name": "it", "user": self.user}],
        }

    def save(self):
        self.path.write_text(json.dumps(self.kubeconfig()))
        self.monkeypatch.setenv("AIRFLOW_CONN_SITE", json.dumps({"conn_type": "kubernetes", "extra": self.extra}))

    def way_of(self, ask):
        """Whether the request went through the proxy, which name it asked for in the handshake, and its token."""
        for each in (self.tunnels, self.gateway.server_names, self.gateway.requests):
            each.clear()
        ask()
        tokens = {seen.token.removeprefix("bearer ") for seen in self.gateway.seen(resource="pods")}
        return bool(self.tunnels), set(self.gateway.server_names), tokens


@pytest.fixture
def site(proxy, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # The stock hook changes the client's global default.
    monkeypatch.setattr(Configuration, "_default", None)
    give_up_on_unproven_credentials_at_once(monkeypatch)
    proxy.accepts = lambda token: True
    with contextlib.ExitStack() as stack:
        yield Site(proxy, monkeypatch, stack)


def ask_with_our_hook(conn_id="site", **options):
    assert SparkApplicationHook(conn_id, **options).get_driver_pod("absent", "default", "v1") is None


def encoded(file):
    return base64.b64encode(Path(file).read_bytes()).decode()


def kubeconfig_in_the_connection(site):
    site.cluster["certificate-authority-data"] = encoded(site.cluster.pop("certificate-authority"))
    site.extra = {"extra__kubernetes__kube_config": json.dumps(site.kubeconfig())}


def another_context(site):
    site.extra = {"kube_config": json.dumps({**site.kubeconfig(), "current-context": "no"}), "cluster_context": "first"}


def default_kubeconfig(site):
    site.monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(site.path))
    site.extra = {}


def in_cluster_by_default(site):
    (token := site.gateway.folder / "token").write_text("of-the-pod")
    site.monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    site.monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", site.cluster["certificate-authority"])
    site.monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    site.monkeypatch.setenv("KUBERNETES_SERVICE_PORT", site.cluster["server"].rpartition(":")[2])
    site.extra = {}


def in_cluster(site):
    in_cluster_by_default(site)
    site.extra = {"in_cluster": True, "disable_tcp_keepalive": True}


def token_file(site):
    (site.gateway.folder / "token").write_text("of-the-file")
    site.user = {"tokenFile": "token"}


def password(site):
    site.user = {"username": "user", "password": "password"}


def client_certificate(site):
    pair = site.gateway.require_client_certificate()
    site.user = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}


def exec_certificate(site):
    pair, plugin = site.gateway.require_client_certificate(), ExecPlugin(site.gateway)
    plugin.give(clientCertificateData=pair.certificate.read_text(), clientKeyData=pair.key.read_text())
    site.user = json.loads(plugin.kubeconfig.read_text())["users"][0]["user"]


def path_prefix(site):
    site.gateway.path_prefix = "/k8s/clusters/prod"
    site.cluster["server"] += "/k8s/clusters/prod/"


def tls_server_name(site):
    site.cluster["tls-server-name"] = "localhost"


def insecure_skip_tls_verify(site):
    site.gateway.rotate_authority()
    site.cluster["insecure-skip-tls-verify"] = True


def proxy_url(site):
    site.cluster["proxy-url"] = f"http://{site.add_proxy()}"
    tls_server_name(site)


def proxy_url_with_tls(site):
    tls, pair = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), site.gateway.server_pair
    tls.load_cert_chain(pair.certificate, pair.key)
    site.cluster["proxy-url"] = f"https://{site.add_proxy(tls=tls)}"


def https_proxy(site):
    site.monkeypatch.setenv("HTTPS_PROXY", f"http://{site.add_proxy()}")


def no_proxy(site):
    https_proxy(site)
    site.monkeypatch.setenv("NO_PROXY", "example.com,127.0.0.0/8")


CASES = [
    *(kubeconfig_in_the_connection, another_context, default_kubeconfig, in_cluster_by_default, in_cluster),
    *(token_file, password, client_certificate, exec_certificate),
    *(path_prefix, tls_server_name, insecure_skip_tls_verify, proxy_url, proxy_url_with_tls, https_proxy, no_proxy),
]


@pytest.mark.parametrize("edit", CASES)
def test_we_take_the_way_that_the_stock_hook_takes(site, edit):
    edit(site)
    site.save()
    ours = site.way_of(ask_with_our_hook)
    assert ours == site.way_of(lambda: KubernetesHook("site").core_v1_client.list_namespaced_pod("default"))


@pytest.mark.parametrize("field", ["disable_verify_ssl", "extra__kubernetes__disable_verify_ssl"])
def test_disable_verify_ssl_outlasts_the_kubeconfig_and_each_refresh_of_the_token(site, monkeypatch, field):
    monkeypatch.setattr(credentials, "_TOKEN_CHECK_SECONDS", 0)
    site.gateway.rotate_authority()
    site.cluster["insecure-skip-tls-verify"] = False
    site.save()
    with pytest.raises(Unauthorized, match="certificate is not trusted"):
        ask_with_our_hook()

    site.extra[field] = "True"
    site.save()
    ask_with_our_hook()


def use_proxy(site, url):
    """As `proxy-url` would, which the oldest clients ignore."""
    set_config = kube_config.KubeConfigLoader._set_config

    def with_proxy(loader, configuration):
        set_config(loader, configuration)
        configuration.proxy = url

    site.monkeypatch.setattr(kube_config.KubeConfigLoader, "_set_config", with_proxy)


def test_a_proxys_password_is_sent_and_never_quoted(site):
    address = site.add_proxy(needs_password=True)
    site.save()
    use_proxy(site, f"http://user:wrong-{PASSWORD}@{address}")
    with pytest.raises(Unauthorized, match=r"the proxy refused .* \(HTTP 407\)") as raised:
        ask_with_our_hook()
    assert PASSWORD not in str(raised.value)

    use_proxy(site, f"http://user:{PASSWORD}@{address}")
    ask_with_our_hook()
    assert site.tunnels


@pytest.mark.parametrize(("scheme", "problem"), [("socks5://", "is a SOCKS proxy"), ("", "has no scheme")])
def test_a_proxy_that_we_cannot_use_is_refused_by_name(site, scheme, problem):
    use_proxy(site, f"{scheme}user:{PASSWORD}@{site.add_proxy()}")
    site.save()
    with pytest.raises(InvalidConnection, match=problem) as raised:
        ask_with_our_hook()
    assert PASSWORD not in str(raised.value)
    assert not site.gateway.handshakes


def test_a_server_without_a_scheme_is_refused_by_name(site):
    site.cluster["server"] = site.cluster["server"].removeprefix("https://")
    site.save()
    with pytest.raises(InvalidConnection, match="`server` must start with https://"):
        ask_with_our_hook()


@pytest.fixture
def pod(site):
    """Airflow runs in a pod, so there are credentials lying around."""
    in_cluster_by_default(site)
    site.save()
    return site


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"extra": {"kubeconfig_path": "/hunter22"}}, "kubeconfig_path.*kube_config_path"),
        ({"extra": {"in_cluster": True, "extra__kubernetes__name_space": "hunter22"}}, "name_space"),
        ({"extra": '{"kube_config": "hunter22",}'}, "(not a JSON object|isn't defined)"),  # Airflow 3.0 can't read it.
        ({"host": "hunter22.test", "password": "hunter22"}, "host, password"),
        ({"extra": {"cluster_context": "hunter22"}}, "cluster_context"),
        ({"conn_type": "postgres", "host": "db", "password": "hunter22"}, "type is postgres"),
        ({"conn_type": "aws"}, "type is aws"),
    ],
)
def test_what_the_stock_hook_would_ignore_is_refused_by_name(pod, monkeypatch, fields, problem):
    monkeypatch.setenv("AIRFLOW_CONN_SITE", json.dumps({"conn_type": "kubernetes", **fields}))
    with pytest.raises(InvalidConnection, match=f"['`]site.*{problem}") as raised:
        ask_with_our_hook()
    assert "hunter22" not in str(raised.value)
    assert not pod.gateway.handshakes


def test_what_loses_nothing_is_not_refused(pod, monkeypatch):
    extra = {"in_cluster": True, "cluster_context": "laptop", "xcom_sidecar_container_image": "alpine", "unset": ""}
    monkeypatch.setenv("AIRFLOW_CONN_SITE", json.dumps({"conn_type": "generic", "extra": extra}))
    assert pod.way_of(ask_with_our_hook)[2] == {"of-the-pod"}


def test_an_id_that_rendered_empty_is_refused(pod):
    with pytest.raises(InvalidConnection, match="kubernetes_conn_id is empty"):
        ask_with_our_hook("")
    assert not pod.gateway.handshakes


class Vault(BaseSecretsBackend):
    is_down = False

    def get_conn_value(self, conn_id, team_name=None):
        if Vault.is_down:
            raise ConnectionError("hunter22 was not accepted")


@pytest.fixture
def vault(monkeypatch):
    """It has no connection. Airflow's database, which these tests don't make, answers as an empty one."""
    monkeypatch.setattr("airflow.secrets.metastore.MetastoreBackend.get_variable", lambda *_, **__: None)
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", f"{__name__}.Vault")
    with contextlib.suppress(ImportError, AttributeError):  # Airflow 3.4 keeps the backends that it has loaded.
        monkeypatch.setattr("airflow.sdk.configuration._secrets_backend_cache", {})


@pytest.mark.parametrize("has_empty_default", [False, True])
@pytest.mark.parametrize("conn_id", ["kubernetes_default", None])
def test_the_pods_account_is_not_used_while_the_secrets_backend_is_down(
    pod, vault, monkeypatch, conn_id, has_empty_default
):
    if has_empty_default:  # As `airflow connections create-default-connections` makes it.
        monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", "kubernetes://")
    monkeypatch.setattr(Vault, "is_down", True)
    with pytest.raises(Unauthorized, match=r"secrets backend .*ConnectionError.*'kubernetes_default'") as raised:
        ask_with_our_hook(conn_id)
    assert "hunter22" not in str(raised.value)
    assert not pod.gateway.handshakes

    Vault.is_down = False
    assert pod.way_of(lambda: ask_with_our_hook(conn_id))[2] == {"of-the-pod"}


@pytest.mark.parametrize("text", ['{"extra": {"kube_config": "hunter22"},}', '{"extras": "hunter22"}'])
def test_a_default_that_airflow_cannot_read_is_refused(pod, vault, monkeypatch, text):
    monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", text)
    with pytest.raises(InvalidConnection, match="AIRFLOW_CONN_KUBERNETES_DEFAULT") as raised:
        ask_with_our_hook("kubernetes_default")
    assert "hunter22" not in str(raised.value)
    assert not pod.gateway.handshakes


@pytest.mark.skipif(not compat.AIRFLOW_V_3_0_PLUS, reason="Airflow 2 has no supervisor")
def test_the_pods_account_is_not_used_while_airflows_api_is_down(pod, monkeypatch):
    from airflow.sdk.exceptions import ErrorType
    from airflow.sdk.execution_time import comms, task_runner

    is_down = True

    def send(msg):
        missing = ErrorType.VARIABLE_NOT_FOUND if isinstance(msg, comms.GetVariable) else ErrorType.CONNECTION_NOT_FOUND
        return comms.ErrorResponse(error=ErrorType.API_SERVER_ERROR if is_down else missing)

    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", SimpleNamespace(send=send), raising=False)
    with pytest.raises(Unauthorized, match="Airflow's API"):
        ask_with_our_hook("kubernetes_default")
    assert not pod.gateway.handshakes

    is_down = False
    assert pod.way_of(lambda: ask_with_our_hook("kubernetes_default"))[2] == {"of-the-pod"}
