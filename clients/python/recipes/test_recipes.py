"""The README's recipes, on SQLite, against the server in NIVIS_SERVERS."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from sqlalchemy import create_engine, insert, select
from sqlalchemy.orm import Session
from sqlalchemy_models import Base, Order, ids


class Recipes(unittest.TestCase):
    def test_sqlalchemy(self):
        engine = create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        Base.metadata.create_all(engine)
        before = ids.next_id()
        with Session(engine) as session:
            session.add_all(Order(item="tea") for _ in range(100))
            session.commit()
            session.execute(insert(Order), [{"item": "cup"}] * 100)
            keys = session.scalars(select(Order.id)).all()
        self.assertEqual(len(set(keys)), 200)
        self.assertLess(before, min(keys))
        self.assertLess(max(keys), ids.next_id())

    def test_django_under_gunicorn_with_preloading(self):
        site = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(Path(__file__).parent / "django_site", site, dirs_exist_ok=True)
        environment = os.environ | {"DJANGO_SETTINGS_MODULE": "settings", "HOME": str(site)}
        where = {"cwd": site, "env": environment}
        for command in (["makemigrations", "shop"], ["migrate"]):
            subprocess.run([sys.executable, "-m", "django", *command, "-v0"], check=True, **where)

        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        options = f"--preload --workers 3 --max-requests 15 --bind fd://{listener.fileno()}"
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", "wsgi", "--log-level=warning", *options.split()],
            pass_fds=[listener.fileno()],
            **where,
        )
        self.addCleanup(gunicorn.wait)
        self.addCleanup(gunicorn.terminate)

        def buy(_):
            with closing(HTTPConnection(*listener.getsockname(), timeout=60)) as connection:
                connection.request("POST", "/")
                return json.load(connection.getresponse())

        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(buy, range(60)))
        with closing(sqlite3.connect(site / "shop.db")) as database:
            rows = dict(database.execute("SELECT id, item FROM shop_order"))
        self.assertEqual(len(rows), 1 + 60 * 3)

        [preloaded] = [key for key, item in rows.items() if item == "preloaded"]
        self.assertGreaterEqual(len({reply["pid"] for reply in replies}), 4)
        workers = {int(each) >> 12 & 1023 for reply in replies for each in reply["ids"]}
        self.assertNotIn(preloaded >> 12 & 1023, workers)
