from tests.support.triggers import client, job, kubelet, proxy, short_pauses, stage, triggerer  # noqa: F401
