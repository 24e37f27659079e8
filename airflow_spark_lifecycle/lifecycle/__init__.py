"""The life of one Spark application, for every backend. Start reading here.

1. Adopt or submit (`submit.py`). A retry takes over the application of the try before it. Otherwise whatever the task
   has left is stopped, and a new application is created.
2. Hold (`submit_request.py`). The driver, and on most backends the application, are created with our finalizers,
   so they can't disappear before we have seen how the driver ended.
3. Watch (`monitor.py`). `informer.py` reports each change, and `model/verdict.py` decides whether the job has finished,
   and how. Features follow it as observers (`observer.py`), and `timeline.py` writes the task log.
4. Record, then release (`model/actions.py`, carried out by `monitor.py`). The driver's exit is written on the
   application. The driver's finalizer is removed once the Spark operator has seen that exit too.
5. Report (`result.py`). The outcome reaches the worker, in the trigger's event if the task was deferred.
   `tasks/worker.py` saves it and hands it to `tasks/publishers.py`.
6. Clean up (`cleanup.py`, following `model/cleanup_plan.py`). The application and its pods are deleted, and our
   remaining finalizers removed. The `sweeper/` does this for tasks that no longer can.

`execute` in `operators/base.py` runs them, and `tasks/waiting.py` defers and resumes. Steps 3 and 4 run in the
triggerer for a deferred task, and on the worker for a blocking one. Every step decides from the cluster's present
state, so it can be killed between any two requests and run again. Nothing here imports Airflow, or any feature.
"""
