"""Makes a process give way to its parent, and end with it."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path


def follow_parent(pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")

    def watch() -> None:
        # A pipe wouldn't tell, since a scheduler's forks would hold it open.
        while os.getppid() == pid:
            time.sleep(1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
