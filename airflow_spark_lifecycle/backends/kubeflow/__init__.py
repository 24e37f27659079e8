"""The Kubeflow Spark operator: `sparkoperator.k8s.io`."""
