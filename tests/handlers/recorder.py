"""A recorder for the tests that run a `Job` outside an attempt."""


class Recorded:
    def __init__(self):
        self.sessions, self.usages = [], []
        self.token_limit = self.run_limit = float("inf")

    def session(self, session):
        self.sessions.append(session)

    def wrote(self, paths):
        self.written = paths

    def usage(self, used):
        self.usages.append(used)
        return (used["tokens"] or 0) < self.token_limit

    def may_start_agent(self):
        return not self.usages or self.usages[-1]["runs"] < self.run_limit

    has_budget = may_start_agent
