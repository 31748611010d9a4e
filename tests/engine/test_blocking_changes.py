"""`BlockingLoader`'s ways to change the cache, and Ctrl-C in one of its callers."""

import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

from dataloader import BlockingLoader, DataLoader


def test_it_primes_clears_and_invalidates(source):
    with BlockingLoader(DataLoader(source)) as loader:
        loader.prime(1, "primed")
        loader.prime(1, "ignored")
        assert loader.load_many([1, 2]) == ["primed", "v2"]
        loader.prime(2, "forced", force=True)
        loader.clear(1)
        assert loader.load_many([1, 2]) == ["v1", "forced"]
        for forget in (loader.clear_all, loader.invalidate_all):
            forget()
            assert loader.load_many([1, 2]) == ["v1", "v2"]
    assert source.batches == [[2], [1], [1, 2], [1, 2]]


def test_ctrl_c_at_any_step_of_a_call_leaves_the_loop_answering(source):
    def interrupt_at(step):
        steps = itertools.count()

        def trace(frame, event, argument):
            frame.f_trace_opcodes = True
            if next(steps) == step:
                raise KeyboardInterrupt
            return trace

        return trace

    with BlockingLoader(DataLoader(source)) as loader, ThreadPoolExecutor(1) as other:
        loader.load("first")
        for step in itertools.count():
            gc.disable()  # a finalizer would swallow the interrupt
            sys.settrace(interrupt_at(step))
            try:
                loader.load(step)
            except KeyboardInterrupt:
                pass
            else:
                break
            finally:
                sys.settrace(None)
                gc.enable()
            assert other.submit(loader.load, ("other", step), timeout=10).result()
    assert step > 20
