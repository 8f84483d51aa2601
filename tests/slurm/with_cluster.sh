#!/usr/bin/env bash
# Run a command with a private one-node Slurm cluster on 127.0.0.1. Needs root and Debian's packages.
set -euo pipefail

for program in munged slurmctld slurmd sbatch; do
    command -v "$program" >/dev/null ||
        { echo "no $program: apt-get install munge slurmctld slurmd slurm-client" >&2; exit 1; }
done
[[ $EUID == 0 ]] || { echo "Slurm's daemons need root" >&2; exit 1; }

state_directory="$(mktemp -d)"
daemon_pids=()
stop_cluster() {
    timeout 10 scancel --me --signal=KILL --full 2>/dev/null || true
    kill "${daemon_pids[@]}" 2>/dev/null || true
    wait
    rm -rf "$state_directory"
}
trap stop_cluster EXIT

chmod 755 "$state_directory"
export SLURM_CONF="$state_directory/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=facelab
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$state_directory/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$state_directory/controller
SlurmdSpoolDir=$state_directory/node
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc --all) RealMemory=64000
PartitionName=test Nodes=ALL Default=YES MaxTime=30 State=UP
CONF

(umask 077 && head -c 1024 /dev/urandom >"$state_directory/munge.key")
munged --foreground --force --socket "$state_directory/munge.socket" --key-file "$state_directory/munge.key" \
    --pid-file "$state_directory/munged.pid" --seed-file "$state_directory/munged.seed" &>"$state_directory/munged.log" &
daemon_pids+=($!)
sleep 1
for daemon in slurmctld slurmd; do
    "$daemon" -D &>"$state_directory/$daemon.log" &
    daemon_pids+=($!)
done

for _ in {1..30}; do
    if [[ "$(sinfo --noheader --format %T 2>/dev/null)" == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
tail "$state_directory"/*.log >&2
exit 1
