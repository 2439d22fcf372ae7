"""Snakemake's scheduler, as this package changes it."""

import inspect
import threading
from types import SimpleNamespace

from pronounlab.study.snakemake_internals import JobScheduler


def test_the_scheduler_keeps_only_its_last_alarm():
    assert "self._schedule_reevalutation(" in inspect.getsource(JobScheduler.schedule)
    scheduler = SimpleNamespace(_open_jobs=threading.Semaphore(0))
    earlier_threads = set(threading.enumerate())
    for delay in (20, 20, 0):
        JobScheduler._schedule_reevalutation(scheduler, delay)
    for alarm in set(threading.enumerate()) - earlier_threads:
        alarm.join()

    wakings = [scheduler._open_jobs.acquire(blocking=False) for _ in range(3)]
    assert wakings == [True, False, False]
