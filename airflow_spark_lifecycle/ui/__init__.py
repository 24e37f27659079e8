"""The Spark tab of a task instance. The page is in `static/`, and starts at `main.js`."""
