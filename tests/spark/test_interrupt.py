import signal
import threading
import time

import pytest

from tallyml.engines.spark.engine import SparkEngine


def test_ctrl_c_cancels_the_job_and_the_session_lives_on(local, tmp_path):
    def slow(_):
        (tmp_path / "started").touch()
        time.sleep(60)
        (tmp_path / "finished").touch()
        yield 1

    def press():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.siginterrupt(signal.SIGINT, False)  # As when Polars is imported after the session has started.
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), SparkEngine(local) as engine:
        engine.read([1], slow).reduce(int, max, "")
    assert not (tmp_path / "finished").exists()
    assert local.range(3).count() == 3
