import os


def present(partition):
    has_secret = os.environ["GREETING"] == "sesame open"[::-1] + " $(HOME)"
    return [f"{os.environ['SPARK_EXECUTOR_POD_NAME']} is present, {'with' if has_secret else 'without'} the secret."]
