"""The cores and the memory that a pod requests, added up as the scheduler does."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from airflow_spark_lifecycle.kube.resources import Object, dig

_QUANTITY = re.compile(r"(\d+\.?\d*(?:[eE][-+]?\d{1,2})?)([A-Za-z]*)")
_FACTORS = {
    **{prefix: 1000.0**power for power, prefix in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", start=1)},
}


class Requests(NamedTuple):
    cores: float = 0
    memory_mib: float = 0


def read_requests(spec: Object) -> Requests:
    return _shared(round(_requested(spec, "cpu"), 3), round(_requested(spec, "memory") / 2**20, 1))


# Thousands of pods then refer to one tuple.
_shared = lru_cache(maxsize=256)(Requests)


def _requested(spec: Object, resource: str) -> float:
    def of(holder: Object) -> float:
        return _parse_quantity(str(dig(holder, "resources", "requests", resource)))

    # A sidecar runs beside whatever starts after it. Any other init container ends before the next one starts.
    sidecars = largest_init = 0.0
    for container in spec.get("initContainers") or ():
        largest_init = max(largest_init, sidecars + of(container))
        sidecars += of(container) if container.get("restartPolicy") == "Always" else 0
    containers = max(largest_init, sidecars + sum(map(of, spec.get("containers") or ())))
    return (of(spec) or containers) + _parse_quantity(str(dig(spec, "overhead", resource)))


@lru_cache(maxsize=256)
def _parse_quantity(text: str) -> float:
    # The Kubernetes client has a parser, but importing it would slow down every DAG file.
    match = _QUANTITY.fullmatch(text)
    return float(match[1]) * _FACTORS.get(match[2], 0) if match else 0
