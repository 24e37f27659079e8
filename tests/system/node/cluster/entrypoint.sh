#!/bin/bash
# Spark starts its containers with `driver ARGUMENTS...` or `executor`. Anything else is run as it stands.
set -eo pipefail

# Hadoop refuses to work for a user who has no name.
whoami &>/dev/null || echo "user$UID:x:$UID:$(id -g)::$PWD:/bin/false" >>/etc/passwd || true

run_driver() {
    exec tini -s -- "$SPARK_HOME/bin/spark-submit" \
        --deploy-mode client \
        --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" \
        --conf "spark.executorEnv.SPARK_DRIVER_POD_IP=$SPARK_DRIVER_BIND_ADDRESS" \
        "$@"
}

run_executor() {
    local java_options=() number name entry
    for number in $(compgen -v SPARK_JAVA_OPT_ | tr -dc '0-9\n' | sort -n); do
        name=SPARK_JAVA_OPT_$number
        java_options+=("${!name}")
    done

    local classpath=${SPARK_CONF_DIR:-$SPARK_HOME/conf}
    for entry in "$HADOOP_CONF_DIR" "$SPARK_CLASSPATH" "$SPARK_HOME/jars/*" \
        "$SPARK_EXTRA_CLASSPATH" "$PWD" "$SPARK_DIST_CLASSPATH"; do
        classpath+=${entry:+:$entry}
    done

    exec tini -s -- "$JAVA_HOME/bin/java" "${java_options[@]}" \
        "-Xms$SPARK_EXECUTOR_MEMORY" "-Xmx$SPARK_EXECUTOR_MEMORY" -classpath "$classpath" \
        org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
        --app-id "$SPARK_APPLICATION_ID" \
        --cores "$SPARK_EXECUTOR_CORES" \
        --driver-url "$SPARK_DRIVER_URL" \
        --executor-id "$SPARK_EXECUTOR_ID" \
        --hostname "$SPARK_EXECUTOR_POD_IP" \
        --podName "$SPARK_EXECUTOR_POD_NAME" \
        --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
}

case $1 in
    driver) run_driver "${@:2}" ;;
    executor) run_executor ;;
    *) exec "$@" ;;
esac
