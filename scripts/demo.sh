#!/usr/bin/env bash
# Runs an example DAG in the sandbox, with an Airflow home of its own.
set -euo pipefail
cd "$(dirname "$0")/.."

unset "${!AIRFLOW@}" PYTHONPATH
export AIRFLOW_HOME="$PWD/build/demo"
export AIRFLOW__CORE__DAGS_FOLDER="$PWD/example_dags"
export AIRFLOW__CORE__LOAD_EXAMPLES=False
mkdir -p "$AIRFLOW_HOME"

database="$AIRFLOW_HOME/migrated"
if [[ ! $database -nt constraints.txt ]]; then
    echo "Setting up Airflow's database..."
    airflow db migrate >"$AIRFLOW_HOME/migrate.log" 2>&1 || { cat "$AIRFLOW_HOME/migrate.log"; exit 1; }
    touch "$database"
fi

log="$AIRFLOW_HOME/demo.log"
spark-lifecycle sandbox run -- airflow dags test spark_pi 2>&1 | tee "$log"

echo
echo "From the task log:"
grep -oE 'Pi is roughly [0-9.]+' "$log" | sed 's/^/  /'
grep -oE 'Outcome: \{.*\}' "$log" | cut -d' ' -f2- | python -m json.tool --indent 2 | sed 's/^/  /'
cat <<'TEXT'

Airflow, Spark and Kubernetes' control plane were real. The node and the Spark operator were stand-ins.
To run the same DAG on your own cluster, with the Kubeflow Spark operator installed:

  export AIRFLOW_HOME=$PWD/build/demo AIRFLOW__CORE__DAGS_FOLDER=$PWD/example_dags
  export AIRFLOW_CONN_KUBERNETES_DEFAULT='{"conn_type": "kubernetes", "extra": {"namespace": "default"}}'
  .venv/bin/airflow dags test spark_pi --conf '{"service_account": "spark-operator-spark"}'

That uses the current context of your kubeconfig. docs/quickstart.md has the rest.
TEXT
