import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tallyml.base.once import once


class Slow:
    calls = 0

    @once
    def value(self):
        self.calls += 1
        time.sleep(0.05)
        return object()


def test_threads_that_ask_together_share_one_value():
    one, other = Slow(), Slow()
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: one.value, range(4)))
    assert (found, one.calls) == ({one.value}, 1)
    assert other.value is not one.value


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_that_is_forked_meanwhile_does_not_wait_for_its_parent():
    parent, begun, ended = os.getpid(), threading.Event(), threading.Event()

    class Held:
        @once
        def value(self):
            begun.set()
            return os.getpid() != parent or ended.wait()

    held = Held()
    threading.Thread(target=lambda: held.value).start()
    begun.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: held.value, daemon=True)
    child.start()
    child.join(10)
    ended.set()
    assert child.exitcode == 0
