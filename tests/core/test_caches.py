"""The bounded caches keep working in a forked child."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from pwgraph._core.caches import BoundedDict
from pwgraph._runtime.signatures import SignatureCache

PATIENCE = 20


def store_and_read(new_cache):
    cache = new_cache()
    cache.put((1,), "one")
    return cache[1,]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("new_cache", [partial(BoundedDict, 4), SignatureCache], ids=["bounded", "by signature"])
def test_a_child_that_is_forked_while_another_thread_stores_can_store(new_cache):
    storing = threading.Event()

    class SlowKey:
        def __hash__(self):
            storing.set()
            time.sleep(0.2)
            return 0

    with ThreadPoolExecutor(1) as thread:
        thread.submit(new_cache().put, (SlowKey(),), None)
        assert storing.wait(PATIENCE)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(store_and_read, (new_cache,)).get(PATIENCE) == "one"
