"""Running async code from a task's main thread, where Airflow's signal handlers run."""

import subprocess
import sys

SIGNALS_ITS_OWN_THREAD = """
import asyncio, signal, threading
from airflow_spark_lifecycle.hooks.blocking import BlockingCall, Interrupted

async def wait_for_ever():
    while not call._done._cond._waiters:  # Until the main thread is blocked.
        await asyncio.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    await asyncio.Event().wait()

call = BlockingCall(wait_for_ever)
signal.signal(signal.SIGTERM, lambda *_: call.cancel())
try:
    call.run()
except Interrupted:
    print("interrupted")
"""


def test_a_sigterm_that_the_kernel_gives_to_another_thread_interrupts_the_call():
    process = subprocess.run([sys.executable, "-c", SIGNALS_ITS_OWN_THREAD], capture_output=True, text=True, timeout=60)

    assert "interrupted" in process.stdout, process.stderr
