"""The runner: act, observe, record, decide. Start reading at `LoopRunner.run_iteration` in runner.py.

The runner does not know its caller. What differs between callers comes in through the interfaces in protocols.py.
"""
