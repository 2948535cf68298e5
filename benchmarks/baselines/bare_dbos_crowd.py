"""`bare_dbos_crowd.py N`: N DBOS workflows of one step each, from three threads, on SQLite.

It prints the seconds that they took.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from bare_dbos import steps
from dbos import DBOS

if __name__ == "__main__":
    database = "sqlite:///dbos.sqlite"
    DBOS(config={"name": "bench", "system_database_url": database, "run_admin_server": False})
    DBOS.launch()
    started = time.perf_counter()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(steps, [1] * int(sys.argv[1])))
    print(time.perf_counter() - started)
    DBOS.destroy()
