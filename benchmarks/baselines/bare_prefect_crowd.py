"""`bare_prefect_crowd.py N`: N flow runs of one task each, from three threads of a warm process.

It prints the seconds that they took.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from bare_prefect import steps

if __name__ == "__main__":
    steps(1)
    started = time.perf_counter()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(steps, [1] * int(sys.argv[1])))
    print(time.perf_counter() - started)
