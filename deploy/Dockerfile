# Airflow's official image with this package in it. From the repository's root:
#
#   pip wheel --no-deps --wheel-dir dist .
#   docker build --file deploy/Dockerfile --build-arg BASE=apache/airflow:3.4.1 --tag REGISTRY/airflow-spark:1 dist
#   docker push REGISTRY/airflow-spark:1
ARG BASE=apache/airflow:3.4.1
FROM ${BASE}
COPY airflow_spark_lifecycle-*.whl /tmp/wheels/
# Naming Airflow's version keeps pip from changing it.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/wheels/*.whl
