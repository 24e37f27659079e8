"""How each program of a node is configured. They all run in the node's folder, which relative paths refer to."""

import json
from pathlib import Path

from tests.system.node.cluster.addresses import API_PORT, BRIDGE, DNS_IP, NODE_IP, POD_NETWORK, SERVICE_NETWORK
from tests.system.node.cluster.credentials import INNER_KUBECONFIG
from tests.system.node.cluster.images import PAUSE_IMAGE

# A silent node is marked unreachable after the first period, and its pods are deleted after the second.
NODE_GRACE_SECONDS = 20
EVICTION_SECONDS = 10

_ETCD = "unix://etcd:0"  # A socket file of this name, which pods cannot reach.
_AS_CLIENT = {"kubeconfig": INNER_KUBECONFIG, "leader_elect": "false", "secure_port": 0}
_UNTHROTTLED = {"kube_api_qps": 500, "kube_api_burst": 1000}


def etcd():
    return _command("etcd", data_dir="/run/etcd", listen_client_urls=_ETCD, advertise_client_urls=_ETCD)


def api_server():
    return _command(
        "kube-apiserver",
        etcd_servers=_ETCD,
        advertise_address=NODE_IP,
        secure_port=API_PORT,
        service_cluster_ip_range=SERVICE_NETWORK,
        tls_cert_file="pki/api.crt",
        tls_private_key_file="pki/api.key",
        client_ca_file="pki/ca.crt",
        anonymous_auth="false",
        authorization_mode="RBAC",
        enable_admission_plugins="OwnerReferencesPermissionEnforcement",
        service_account_issuer="https://kubernetes.default.svc",
        service_account_key_file="pki/tokens.key",
        service_account_signing_key_file="pki/tokens.key",
        kubelet_client_certificate="pki/admin.crt",
        kubelet_client_key="pki/admin.key",
        kubelet_preferred_address_types="InternalIP",
        default_unreachable_toleration_seconds=EVICTION_SECONDS,
        # This etcd cannot report a watch's progress: WatchList would answer 500, and the estimates time out.
        feature_gates="WatchList=false,SizeBasedListCostEstimate=false",
    )


def controller_manager():
    return _command(
        "kube-controller-manager",
        **_AS_CLIENT,
        **_UNTHROTTLED,
        root_ca_file="pki/ca.crt",
        service_account_private_key_file="pki/tokens.key",
        node_monitor_period="2s",
        node_monitor_grace_period=f"{NODE_GRACE_SECONDS}s",
        flex_volume_plugin_dir="/run/volume-plugins",
    )


def scheduler():
    return _command("kube-scheduler", **_AS_CLIENT, **_UNTHROTTLED)


def dns():
    context = json.loads(Path(INNER_KUBECONFIG).read_text())["current-context"]
    Path("Corefile").write_text(f"""
        . {{
            bind {DNS_IP}
            kubernetes cluster.local {{
                kubeconfig {INNER_KUBECONFIG} {context}
            }}
        }}
    """)
    return ["coredns", "-conf", "Corefile"]


def containerd(cni_plugins):
    addresses = {"type": "host-local", "subnet": str(POD_NETWORK), "routes": [{"dst": str(SERVICE_NETWORK)}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "ipam": addresses}
    Path("/run/cni").mkdir()
    Path("/run/cni/pods.conflist").write_text(json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}))
    Path("containerd.toml").write_text(f"""
        version = 2
        root = {json.dumps(str(Path("containerd").absolute()))}
        disabled_plugins = ["io.containerd.internal.v1.opt"]  # It would create /opt/containerd.

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        cni = {{ conf_dir = "/run/cni", bin_dir = {json.dumps(str(cni_plugins))} }}
        # Root inside a container is often allowed neither to load profiles nor to lower OOM scores.
        disable_apparmor = true
        restrict_oom_score_adj = true
    """)
    return ["containerd", "--config", "containerd.toml"]


def kubelet():
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"x509": {"clientCAFile": "pki/ca.crt"}},
        "clusterDNS": [DNS_IP],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "nodeLeaseDurationSeconds": 8,  # Renewed every quarter of this.
        "maxPods": 250,
        "syncFrequency": "5s",  # A change to a downward API volume can miss its sync, and wait for the next.
        # The machine is not the kubelet's to manage.
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "volumePluginDir": "/run/volume-plugins",
        "evictionHard": {"nodefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,  # A collected image could never be pulled again.
    }
    Path("kubelet.json").write_text(json.dumps(settings))
    return _command(
        "kubelet",
        config="kubelet.json",
        kubeconfig=INNER_KUBECONFIG,
        root_dir=Path("kubelet").absolute(),
        node_ip=NODE_IP,
        # When all nodes fall silent the controller manager blames itself and evicts nothing, unless they have this.
        node_labels="node.kubernetes.io/exclude-disruption=true",
    )


def _command(program, **flags):
    return [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
