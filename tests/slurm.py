"""A real Slurm cluster of one node, in a network that has no way out."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from namespaces import namespace
from support import wait_for

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
# Slurm resolves no address at all unless some interface but loopback has one.
NETWORK = (
    "link set lo up",
    "link add near type veth peer name far",
    "address add 192.0.2.1/30 dev near",
    "link set near up",
    "link set far up",
)


@contextmanager
def cluster(folder):
    """Gives the options with which `shell` runs a command on it."""
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "ip"))):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and iproute2")
    (folder / "spool").mkdir(parents=True)
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

    with namespace("--net") as inside, ExitStack() as daemons:
        for line in NETWORK:
            inside.run("ip", *line.split())
        for name in ("slurmctld", "slurmd"):
            log = daemons.enter_context((folder / f"{name}.out").open("w"))
            daemon = subprocess.Popen([*inside.prefix, name, "-D"], env=environment, stderr=log)
            daemons.callback(daemon.wait)
            daemons.callback(daemon.terminate)

        def is_idle():
            command = [*inside.prefix, "sinfo", "--noheader", "--format=%t"]
            return subprocess.run(command, env=environment, capture_output=True).stdout == b"idle\n"

        wait_for(is_idle, seconds=60)
        yield {"under": inside.prefix, "env": environment}
