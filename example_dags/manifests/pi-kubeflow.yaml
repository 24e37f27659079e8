apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.1
  image: "{{ dag_run.conf.get('image', 'spark:4.0.1-python3') }}"
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  arguments: [2]
  driver:
    serviceAccount: "{{ dag_run.conf.get('service_account', 'spark') }}"
    coreRequest: 100m
    memory: 512m
  executor:
    instances: 1
    coreRequest: 100m
    memory: 512m
