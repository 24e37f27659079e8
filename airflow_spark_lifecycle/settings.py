"""The `[spark_lifecycle]` section of Airflow's configuration."""

from airflow.providers.common.compat.sdk import conf

from airflow_spark_lifecycle.provider_info import OPTIONS, SECTION


def text(option: str) -> str:
    return str(conf.get(SECTION, option, fallback=OPTIONS[option][1]) or "")


def seconds(option: str) -> float:
    return float(conf.getfloat(SECTION, option, fallback=float(OPTIONS[option][1])))


def flag(option: str) -> bool:
    return bool(conf.getboolean(SECTION, option, fallback=OPTIONS[option][1] == "True"))
