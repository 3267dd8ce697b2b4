"""Runs the tests several at a time, since they mostly wait. Arguments are unittest's."""

import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from driving import LANGUAGES, command

AT_ONCE = 3


def cases(suite):
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]


class Runner(unittest.TextTestRunner):
    def run(self, test):
        def together(result):
            with ThreadPoolExecutor(AT_ONCE) as pool:
                list(pool.map(lambda case: case(result), cases(test)))

        return super().run(together)


for language in LANGUAGES:
    command(language)
folder = str(Path(__file__).parent)
unittest.main(None, argv=[sys.argv[0], "discover", "-s", folder, *sys.argv[1:]], testRunner=Runner)
