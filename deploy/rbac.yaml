# The Roles that `spark-lifecycle rbac` prints, under fixed names and without its ClusterRole. Prefer that command.
#
#   kubectl apply --namespace JOBS -f deploy/rbac.yaml
#
# The subjects are the official Helm chart's service accounts, for a release `airflow` in the namespace `airflow`.
# docs/permissions.md says what each verb is for.
#
# scripts/update_deploy.py writes the rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-lifecycle-worker
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [services]
    verbs: [create]
  - apiGroups: [spark.apache.org, spark.stackable.tech, sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark-lifecycle-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spark-lifecycle-worker
subjects:
  - {kind: ServiceAccount, name: airflow-worker, namespace: airflow}
  # It runs the sweeper, and under LocalExecutor the tasks.
  - {kind: ServiceAccount, name: airflow-scheduler, namespace: airflow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-lifecycle-triggerer
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [spark.apache.org, spark.stackable.tech, sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark-lifecycle-triggerer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spark-lifecycle-triggerer
subjects:
  - {kind: ServiceAccount, name: airflow-triggerer, namespace: airflow}
