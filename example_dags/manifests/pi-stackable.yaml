apiVersion: spark.stackable.tech/v1alpha1
kind: SparkApplication
metadata:
  name: pi
spec:
  mode: cluster
  sparkImage:
    productVersion: 4.0.1
    custom: "{{ dag_run.conf.get('image', 'oci.stackable.tech/sdp/spark-k8s:4.0.1-stackable26.3.0') }}"
    pullPolicy: IfNotPresent
  mainApplicationFile: local:///stackable/spark/examples/src/main/python/pi.py
  args: ["2"]
  driver:
    config:
      resources:
        cpu: {min: 100m, max: "1"}
  executor:
    replicas: 1
    config:
      resources:
        cpu: {min: 100m, max: "1"}
