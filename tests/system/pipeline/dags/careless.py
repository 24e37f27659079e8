"""Prints its credentials, and then fails with them in its exception."""

import os

values = [os.environ[name] for name in ("WAREHOUSE_PASSWORD", "LAKE_ACCESS_KEY_ID", "LAKE_SECRET_ACCESS_KEY")]
print("I was given", *values, "as", os.environ["WAREHOUSE_USER"])
raise RuntimeError(f"{values[0]} and {values[2]} were of no use")
