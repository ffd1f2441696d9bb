import time
from concurrent.futures import ThreadPoolExecutor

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
