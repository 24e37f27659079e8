# A sweeper outside Airflow. It is optional, since Airflow's scheduler runs one.
# Set the image and the deployment id below, then: kubectl apply -f deploy/sweeper.yaml
#
# No image is published. Use your Airflow's, if it has this package, or build one as deploy/Dockerfile says.
#
# It has a namespace of its own and a cluster-wide binding, because deleting a job namespace takes the Roles in it,
# and that is when the sweeper is needed most.
#
# scripts/update_deploy.py writes the rules.
apiVersion: v1
kind: Namespace
metadata:
  name: spark-lifecycle
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark-lifecycle-sweeper
  namespace: spark-lifecycle
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: spark-lifecycle-sweeper
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [spark.apache.org, spark.stackable.tech, sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: spark-lifecycle-sweeper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: spark-lifecycle-sweeper
subjects:
  - {kind: ServiceAccount, name: spark-lifecycle-sweeper, namespace: spark-lifecycle}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spark-lifecycle-sweeper
  namespace: spark-lifecycle
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: spark-lifecycle-sweeper}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spark-lifecycle-sweeper}
    spec:
      serviceAccountName: spark-lifecycle-sweeper
      securityContext:
        runAsNonRoot: true
        runAsUser: 50000  # The user of the official Airflow image.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sweeper
          image: REGISTRY/airflow-spark:1  # Built from deploy/Dockerfile.
          command: [spark-lifecycle, sweep, --all-namespaces, --watch]
          env:
            # The same as your Airflow's. The sweeper leaves every other deployment's applications alone.
            - {name: AIRFLOW__SPARK_LIFECYCLE__DEPLOYMENT_ID, value: ""}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
