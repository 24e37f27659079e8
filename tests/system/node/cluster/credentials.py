"""A node's certificates and kubeconfigs."""

from ipaddress import ip_address

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from airflow_spark_lifecycle.sandbox import pki
from airflow_spark_lifecycle.sandbox.admin import write_kubeconfig
from tests.system.node.cluster.addresses import API_PORT, API_SERVICE_IP, NODE_IP

KUBECONFIG = "kubeconfig"
INNER_KUBECONFIG = "inner.kubeconfig"


class _Authority(pki.Authority):
    def api_server(self, name):
        """A server certificate that also has the names by which pods call the API server."""
        names = [x509.IPAddress(ip_address(address)) for address in (pki.LOOPBACK, NODE_IP, API_SERVICE_IP)]
        names += [x509.DNSName(f"kubernetes.default{suffix}") for suffix in ("", ".svc", ".svc.cluster.local")]
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue(name, [], usage, x509.SubjectAlternativeName(names))


def write_credentials(folder, outer_port):
    keys = folder / "pki"
    keys.mkdir()
    authority = _Authority(keys, "ca")
    authority.api_server("api")
    pki.write_new_key(keys / "tokens.key")
    admin = authority.client("admin", "system:masters")
    for name, port in ((KUBECONFIG, outer_port), (INNER_KUBECONFIG, API_PORT)):
        write_kubeconfig(
            folder / name,
            {"server": f"https://{pki.LOOPBACK}:{port}", "certificate-authority": str(authority.certificate)},
            {"client-certificate": str(admin.certificate), "client-key": str(admin.key)},
        )
