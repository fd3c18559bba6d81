#!/bin/bash
# with_slurm.sh STATE COMMAND...: run COMMAND beside a throw-away Slurm whose nodes are rack01 and rack02.
# Everything lives in namespaces of its own and ends with COMMAND.
set -eu
[[ $$ == 1 ]] || exec unshare --net --uts --pid --mount --mount-proc --fork --kill-child bash "$0" "$@"
state=$1
shift
nodes=(rack01 rack02)
mkdir -p "$state/controller"
hostname login
ip link set lo up
ip address add 127.0.1.1/8 dev lo # without a second address, getaddrinfo with AI_ADDRCONFIG resolves nothing
echo "127.0.0.1 localhost login ${nodes[*]}" >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts

# munged wants its socket where everyone can reach it, which a test's private folder is not.
mount -t tmpfs tmpfs /run
mkdir /run/munge
mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$state/munge.log" --seed-file /run/munge/seed 2>/dev/null

export SLURM_CONF=$state/slurm.conf
{
    printf '%s\n' ClusterName=throwaway SlurmctldHost=login SlurmUser=root "StateSaveLocation=$state/controller" \
        "SlurmdSpoolDir=$state/spool-%n" SlurmdPidFile=/run/%n.pid SlurmdParameters=config_overrides \
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none ReturnToService=2 MailProg=/bin/true
    for index in "${!nodes[@]}"; do
        echo "NodeName=${nodes[index]} CPUs=2 Port=$((6900 + index))"
    done
    echo "PartitionName=gpu Nodes=ALL Default=YES"
} >"$SLURM_CONF"

slurmctld -D &>"$state/controller.log" &
for node in "${nodes[@]}"; do
    unshare --uts sh -c 'hostname "$0"; exec slurmd -D -N "$0"' "$node" &>"$state/$node.log" &
done
until [[ $(sinfo --noheader --states=idle --format=%D 2>/dev/null) == "${#nodes[@]}" ]]; do
    ((SECONDS < 60)) || { tail "$state"/*.log; exit 1; }
    sleep 0.3
done
"$@"
