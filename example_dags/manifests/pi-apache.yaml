apiVersion: spark.apache.org/v1
kind: SparkApplication
metadata:
  name: pi
spec:
  pyFiles: local:///opt/spark/examples/src/main/python/pi.py
  driverArgs: ["2"]
  runtimeVersions:
    sparkVersion: 4.0.1
  sparkConf:
    spark.kubernetes.container.image: "{{ dag_run.conf.get('image', 'spark:4.0.1-python3') }}"
    spark.kubernetes.authenticate.driver.serviceAccountName: "{{ dag_run.conf.get('service_account', 'spark') }}"
    spark.kubernetes.driver.request.cores: 100m
    spark.kubernetes.executor.request.cores: 100m
    spark.driver.memory: 512m
    spark.executor.memory: 512m
    spark.executor.instances: "1"
