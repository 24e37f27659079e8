# The service account `spark`, for Spark's drivers, as `spark-lifecycle rbac` prints it too:
#
#   kubectl apply --namespace JOBS -f deploy/driver.yaml
#
# You don't need it where your Spark operator has made an account for drivers, and Apache's chart gives its own the
# same name. docs/permissions.md says what each verb is for.
#
# scripts/update_deploy.py writes the rules.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-lifecycle-driver
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create, deletecollection]
  - apiGroups: ['']
    resources: [persistentvolumeclaims]
    verbs: [list, create, deletecollection]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
  - apiGroups: ['']
    resources: [services]
    verbs: [deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark-lifecycle-driver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spark-lifecycle-driver
subjects:
  - {kind: ServiceAccount, name: spark}
