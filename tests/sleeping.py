"""A laptop's sleep and a step of the wall clock, simulated for chosen processes on Linux.

A preloaded library adds a shared offset to the wall clock of every process started with
`Laptop.env`. The machine's own clock is never touched. libfaketime can do that too, but to follow
a step at once it has to open a file for each reading.

Use a ledger only through such processes: to any other, the clock seems to have been set back.
A PostgreSQL ledger has its server's time, which doesn't move.
"""

import mmap
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_SOURCE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int64_t no_step;
static int64_t *step = &no_step;
static int (*libc_clock)(clockid_t, struct timespec *);

static void list_this_process(void) {
    char line[1024];
    const char *path = getenv("SIMULATED_CLOCK_USERS");
    int list = path ? open(path, O_WRONLY | O_APPEND) : -1;
    if (list < 0) return;
    int stat = open("/proc/self/stat", O_RDONLY);
    ssize_t length = read(stat, line, sizeof line);
    if (length > 0 && write(list, line, length) != length) abort();
    close(stat);
    close(list);
}

__attribute__((constructor)) static void map_step(void) {
    const char *path = getenv("SIMULATED_CLOCK_FILE");
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (file) {
        void *shared = mmap(NULL, sizeof *step, PROT_READ, MAP_SHARED, fileno(file), 0);
        if (shared != MAP_FAILED) step = shared;
        fclose(file);
    }
    libc_clock = dlsym(RTLD_NEXT, "clock_gettime");
    list_this_process();
    pthread_atfork(NULL, NULL, list_this_process);
}

int clock_gettime(clockid_t id, struct timespec *now) {
    int failed = libc_clock ? libc_clock(id, now) : syscall(SYS_clock_gettime, id, now);
    if (!failed && (id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE))
        now->tv_sec += __atomic_load_n(step, __ATOMIC_RELAXED);
    return failed;
}

static struct timespec wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

int gettimeofday(struct timeval *result, void *zone) {
    struct timespec now = wall_clock();
    TIMESPEC_TO_TIMEVAL(result, &now);
    return 0;
}

time_t time(time_t *copy) {
    time_t seconds = wall_clock().tv_sec;
    return copy ? (*copy = seconds) : seconds;
}
"""


class Laptop:
    """The processes that are started with `env`, and their wall clock. It needs a C compiler."""

    def __init__(self, folder):
        library, offset = Path(folder, "clock.so"), Path(folder, "clock.offset")
        compiler = ["cc", "-shared", "-fPIC", "-O1", "-o", library, "-x", "c", "-", "-ldl"]
        subprocess.run(compiler, input=_SOURCE, text=True, check=True)
        offset.write_bytes(bytes(8))
        with offset.open("r+b") as file:
            self._offset = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self._users = Path(folder, "clock.users")
        self._users.touch()
        self._users.chmod(0o666)  # PostgreSQL runs as another user.
        self.env = {
            "LD_PRELOAD": str(library),
            "SIMULATED_CLOCK_FILE": str(offset),
            "SIMULATED_CLOCK_USERS": str(self._users),
        }

    def time(self):
        """What `time.time()` gives in those processes."""
        return time.time() + self._offset[0]

    def step_clock(self, seconds):
        """Set their wall clock ahead, or back, by whole seconds."""
        self._offset[0] += round(seconds)

    def sleep(self, seconds):
        """Sleep and wake at once, `seconds` later by the wall clock."""
        with self.frozen():
            self.step_clock(seconds)

    @contextmanager
    def frozen(self):
        """Stop them all for the block. The monotonic clock runs on, as in a paused VM."""
        stopped = set()
        try:
            while running := set(self.processes()) - stopped:  # One may fork meanwhile.
                stopped |= running
                _send(signal.SIGSTOP, running)
            yield
        finally:
            _send(signal.SIGCONT, stopped)

    def processes(self):
        """Those that are alive. Each listed itself, so no other process is looked at."""
        found = set()
        listed = {_pid_and_start(line) for line in self._users.read_bytes().splitlines()}
        for pid, start in listed:
            with suppress(psutil.Error, OSError):
                if pid != os.getpid() and _is_alive(pid, start):
                    found.add(psutil.Process(pid))
        return list(found)


def _pid_and_start(stat):
    return int(stat.split()[0]), stat.rpartition(b")")[2].split()[19]


def _is_alive(pid, start):
    same = _pid_and_start(Path(f"/proc/{pid}/stat").read_bytes()) == (pid, start)
    return same and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def _send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
