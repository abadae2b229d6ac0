"""usage: suite.py NAME... Runs some of CPython's tests, and prints how each ended as a line of JSON."""

import json
import sys
import unittest


class Outcomes(unittest.TestResult):
    passed = []

    def addSuccess(self, test):
        self.passed.append((test, ""))


if __name__ == "__main__":
    from test import support

    support.verbose = 0
    outcomes = Outcomes()
    unittest.defaultTestLoader.loadTestsFromNames([f"test.{name}" for name in sys.argv[1:]]).run(outcomes)
    kinds = {"ok": outcomes.passed, "skipped": outcomes.skipped, "failed": outcomes.failures + outcomes.errors}
    print("\n" + json.dumps({
        test.id().split()[0].removeprefix("test."): (kind, why[-300:])
        for kind, tests in kinds.items() for test, why in tests
    }))
