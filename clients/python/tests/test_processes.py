"""Forks and signals at the worst moments, against the server in NIVIS_SERVERS."""

import ctypes
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
import unittest
import warnings
from unittest import mock

import nivis
from nivis import _client, _fork

SERVERS = os.environ["NIVIS_SERVERS"]
COUNT = 3000


def fork_from_c():
    # The interpreter survives this only while no other thread wants its lock.
    time.sleep(0.1)
    return ctypes.PyDLL(None).fork()


def take(ids):
    return [ids.next_id() for _ in range(COUNT)]


def in_child(fork, work):
    """Starts `work` in a child. Gives a function that waits for its result."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = fork()
    if child == 0:
        try:
            signal.alarm(60)
            writer.send(work())
        finally:
            os._exit(0)
    writer.close()

    def result():
        with reader:
            found = reader.recv()
        os.waitpid(child, 0)
        return found

    return result


class Processes(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)

    def connect(self):
        client = nivis.connect(SERVERS, timeout=60)
        self.addCleanup(client.close)
        return client

    def test_children_and_grandchildren_start_afresh_though_a_lock_was_held(self):
        for fork, mark in itertools.product(
            (os.fork, fork_from_c), (_fork.new_mark, _fork.PidMark)
        ):
            with self.subTest(fork=fork, mark=mark), mock.patch.object(_client, "new_mark", mark):
                self.fork_with_a_lock_held(fork)

    def fork_with_a_lock_held(self, fork):
        client = self.connect()
        # A segment's run has no expiry, so nothing but the fork can end it in the child.
        ids = client.segment("segment")
        taken = [ids.next_id()]
        held, forked = threading.Event(), threading.Event()

        def hold():
            with client._origin.grants["segment", "segment"]._lock:
                held.set()
                forked.wait()

        def child():
            first = ids.next_id()
            grandchild = in_child(os.fork, lambda: take(ids))
            mine = take(ids)
            client.close()
            return [first, *mine, *grandchild()]

        threading.Thread(target=hold).start()
        held.wait()
        result = in_child(fork, child)
        forked.set()
        taken += take(ids) + result()
        self.assertEqual(len(set(taken)), 2 + 3 * COUNT)

    def test_threads_that_are_switched_all_the_time_repeat_nothing(self):
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-6)
        client = self.connect()
        for ids in (client.snowflake("snowflake"), client.segment("segment")):
            lists = [[] for _ in range(8)]
            threads = [
                threading.Thread(
                    target=lambda own: [own.extend(take(ids)) for _ in range(5)], args=[own]
                )
                for own in lists
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            self.assertEqual(len(set().union(*lists)), 8 * 5 * COUNT)
            self.assertTrue(all(own == sorted(own) for own in lists))

    def test_a_call_from_inside_a_call_repeats_nothing(self):
        """As a signal handler may make. The tracer makes one between any two lines."""
        ids, taken, refused = self.connect().snowflake("snowflake"), [], set()

        def interrupt(frame, event, argument):
            if frame.f_globals["__name__"].startswith("nivis."):
                try:
                    taken.append(ids.next_id())
                except nivis.Error as error:
                    refused.add(error.code)
                # The interrupted call then has to open a new tick.
                time.sleep(0.001)
                return interrupt

        for _ in range(3):
            sys.settrace(interrupt)
            try:
                taken.append(ids.next_id())
            finally:
                sys.settrace(None)
        self.assertEqual(len(taken), len(set(taken)))
        self.assertEqual(refused, {"unavailable"})
