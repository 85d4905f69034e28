"""Daemons die, restart and freeze."""

import signal

from .kinds import kind


@kind("daemons", 14)
def kill_daemon(cluster, fault):
    cluster.running_daemon(fault.target).kill()
    fault.last()
    cluster.start_daemon(fault.target)


@kind("daemons", 5)
def restart_daemon(cluster, fault):
    status = cluster.running_daemon(fault.target).stop()
    assert status in (0, -signal.SIGTERM), f"{fault.target} exited {status} on SIGTERM"
    cluster.start_daemon(fault.target)


@kind("daemons", 14)
def freeze_daemon(cluster, fault):
    daemon = cluster.running_daemon(fault.target)
    daemon.freeze()
    fault.last()
    daemon.thaw()
