from concurrent.futures import Future

import pytest

from certlm.sweeps.executors import LocalExecutor


@pytest.fixture
def submitted_futures(monkeypatch):
    """Run jobs in this process, avoiding worker startup, and return the list of their futures."""
    futures = []

    def submit(self, function, *arguments):
        futures.append(future := Future())
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    monkeypatch.setattr(LocalExecutor, "submit", submit)
    return futures
