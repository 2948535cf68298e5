"""A process keeps its identity when the host name or the boot time changes."""

import os
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from long_term_task.deployments.service import control, state_file
from long_term_task.ledger import machine, processes, workdir
from long_term_task.ledger.db import locks


@pytest.fixture
def child():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


@pytest.fixture
def rename(monkeypatch):
    renamed = os.uname_result((os.uname().sysname, "cafe-wifi.local", *os.uname()[2:]))
    return lambda: monkeypatch.setattr(os, "uname", lambda: renamed)


@pytest.fixture
def mac(monkeypatch):
    """Start times as psutil gives them on macOS. `mac.shift` is how far the boot time has moved."""
    mac = SimpleNamespace(platform="darwin", shift=0)
    monkeypatch.setattr(processes, "sys", mac)
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: 1_767_571_200.123456 + mac.shift)
    return mac


def as_first_released(pid):
    identity = processes.identify(pid)
    return {"host": identity["host"], "pid": pid, "started": identity["started"]}


def test_life_and_death_are_seen_under_a_new_host_name(child, rename):
    before = processes.identify(child.pid)
    rename()
    assert processes.is_here(before) and not processes.is_dead(before)
    assert processes.is_same(processes.identify(child.pid), before)
    child.communicate()
    assert processes.is_dead(before)


@pytest.mark.parametrize("identify", [processes.identify, as_first_released])
@pytest.mark.parametrize("shift", [1, -1, 3600])
def test_a_mac_may_move_its_boot_time_and_change_its_name(child, mac, rename, identify, shift):
    before = identify(child.pid)
    mac.shift = shift
    assert not processes.is_dead(before)
    rename()
    assert processes.is_here(before) and not processes.is_dead(before)


def test_a_later_process_with_the_same_pid_is_another_on_a_mac(child, mac):
    before = processes.identify(child.pid)
    mac.shift = 1.000001
    assert processes.is_dead(before)


def test_an_identity_of_the_first_release_is_understood(child):
    stored = as_first_released(child.pid)
    namespace = "/proc/self/ns/pid"
    suffix = f" {os.readlink(namespace)}" if os.path.exists(namespace) else ""
    assert stored["host"] == os.uname().nodename + suffix
    assert processes.is_same(processes.identify(child.pid), stored)
    assert not processes.is_dead(stored)
    child.communicate()
    assert processes.is_dead(stored) and not processes.is_dead(stored | {"host": "elsewhere"})


@pytest.mark.parametrize("differs", ["machine", "host"], ids=["same name", "cloned disk"])
def test_another_machine_is_never_taken_for_this_one(child, differs):
    theirs = processes.identify(child.pid) | {"boot": "another", differs: "another"}
    assert not processes.is_same(processes.identify(child.pid), theirs)
    child.communicate()
    assert not processes.is_here(theirs) and not processes.is_dead(theirs)


def test_a_container_on_this_machine_is_another_host(child, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(machine, "_pid_namespace", lambda: "pid:[1]")
        patch.setattr(machine, "boot_id", machine.boot_id.__wrapped__)
        theirs = processes.identify(child.pid)
    child.communicate()
    assert not processes.is_here(theirs) and not processes.is_dead(theirs)


def test_a_process_from_before_a_reboot_is_dead_though_its_pid_lives(child, monkeypatch):
    monkeypatch.setattr(machine, "lasting_id", lambda: "this")
    assert processes.is_dead(processes.identify(child.pid) | {"boot": "earlier"})


def test_a_lease_is_released_under_a_new_host_name(store, rename):
    with locks.try_hold(store, "sync") as ours:
        rename()
    with store.read() as tx:
        assert ours and not locks.is_held(tx, "sync")


def test_down_stops_the_service_under_a_new_host_name(child, rename, work_dir):
    workdir.prepare(str(work_dir), named=True)
    with state_file.lock(work_dir):
        state_file.ServiceState(processes.identify(child.pid), {}, False, "1", True).save(work_dir)
        rename()
        assert control.stop(work_dir)
    assert child.wait() < 0


def test_a_starting_service_is_not_taken_to_be_ready_from_an_earlier_record(child, work_dir):
    workdir.prepare(str(work_dir), named=True)
    earlier = processes.identify(child.pid) | {"boot": "earlier", "host": "earlier"}
    state_file.ServiceState(earlier, {}, False, "1", True).save(work_dir)
    with state_file.lock(work_dir):
        assert not state_file.current(work_dir).ready
