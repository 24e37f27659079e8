#!/usr/bin/env bash
# Installs a wheel, then the last commit through git, and runs an example DAG with each from outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

unset "${!AIRFLOW@}" PYTHONPATH
export AIRFLOW_HOME="$scratch/home" AIRFLOW__CORE__DAGS_FOLDER="$scratch/dags" AIRFLOW__CORE__LOAD_EXAMPLES=False
mkdir dags
cp -r "$checkout"/example_dags/{spark_pi.py,manifests} dags

uv="$checkout/.venv/bin/uv"
"$uv" build --quiet --wheel --out-dir dist "$checkout"
"$uv" venv --quiet --python "$checkout/.venv/bin/python" venv
export PATH="$scratch/venv/bin:$PATH" VIRTUAL_ENV="$scratch/venv"

for source in "file://$(echo "$scratch"/dist/*.whl)" "git+file://$checkout"; do
    "$uv" pip install --quiet --constraints "$checkout/constraints.txt" --reinstall-package airflow-spark-lifecycle \
        "airflow-spark-lifecycle[sandbox] @ $source"
    installed=$(echo venv/lib/python*/site-packages/airflow_spark_lifecycle)
    test -f "$installed/py.typed"
    # By name only: the last commit may be behind the checkout.
    for file in $(git -C "$checkout" ls-tree -r --name-only HEAD:airflow_spark_lifecycle | grep -E '^ui/static/|\.jar$'); do
        test -s "$installed/$file" || { echo "$file was not installed."; exit 1; }
    done
    test -s "$installed/ui/static/index.html"
    test -s "$installed"/report/listener/*.jar
    spark-lifecycle rbac --namespace jobs >log 2>&1 && grep -q 'kind: ClusterRoleBinding' log || { cat log; exit 1; }
    [[ -d $AIRFLOW_HOME ]] || airflow db migrate >log 2>&1 || { cat log; exit 1; }
    airflow plugins --output json >log 2>&1 && grep -q 'spark-lifecycle/index.html' log || { cat log; exit 1; }
    if ! { spark-lifecycle sandbox run -- airflow dags test spark_pi >log 2>&1 \
        && grep -q 'Pi is roughly' log && grep -q 'The cluster was left empty' log; }; then
        cat log
        exit 1
    fi
    echo "The example ran when installed from ${source%%:*}."
done
