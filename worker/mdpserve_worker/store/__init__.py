"""The only code that knows Redis: stored objects, jobs, leases and named policies."""

from mdpserve_worker.store.connection import Connection
from mdpserve_worker.store.jobs import Jobs
from mdpserve_worker.store.leases import Leases
from mdpserve_worker.store.objects import Objects
from mdpserve_worker.store.policies import Policies


class Store:
    """One Redis, seen as its four kinds of record."""

    def __init__(self, url: str) -> None:
        self.connection = Connection(url)
        self.objects = Objects(self.connection)
        self.jobs = Jobs(self.connection)
        self.leases = Leases(self.connection)
        self.policies = Policies(self.connection)
