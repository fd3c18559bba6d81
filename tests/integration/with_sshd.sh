#!/bin/bash
# with_sshd.sh STATE COMMAND...: run COMMAND on a made-up network. rack01 and rack02 each have a network namespace
# with an sshd in it; rack03 has a name and an address but is down. All of it ends with COMMAND.
set -eu
[[ $$ == 1 ]] || exec unshare --net --uts --pid --mount --mount-proc --fork --kill-child bash "$0" "$@"
state=$1
shift
mkdir -p "$state" "$HOME/.ssh"
hostname login
mount -t tmpfs tmpfs /run
mkdir /run/sshd

# ssh and sshd take the home folder from the account, not from $HOME.
printf '%s\n' "root:*:0:0::$HOME:/bin/sh" "sshd:*:999:65534::/run/sshd:/bin/false" >"$state/passwd"
printf '%s\n' "127.0.0.1 localhost" "10.77.0.100 login" 10.77.0.{1\ rack01,2\ rack02,3\ rack03} >"$state/hosts"
mount --bind "$state/passwd" /etc/passwd
mount --bind "$state/hosts" /etc/hosts

ssh-keygen -q -t ed25519 -N '' -f "$state/host_key"
ssh-keygen -q -t ed25519 -N '' -f "$state/user_key"
# The port and the key are known only to the user's config, so nothing works unless that is honoured.
printf '%s\n' "Host rack*" "Port 2202" "IdentityFile $state/user_key" "StrictHostKeyChecking yes" >"$HOME/.ssh/config"
printf '%s\n' "Port 2202" "HostKey $state/host_key" "AuthorizedKeysFile $state/user_key.pub" "StrictModes no" \
    "UsePAM no" "PidFile none" "SetEnv PATH=$PATH" >"$state/sshd_config"

ip link set lo up
ip link add name switch type bridge
ip address add 10.77.0.100/24 dev switch
ip link set switch up
for number in 1 2; do
    node=rack0$number
    ip netns add "$node"
    ip link add name "to-$node" type veth peer name eth0 netns "$node"
    ip link set "to-$node" master switch up
    ip -n "$node" address add "10.77.0.$number/24" dev eth0
    ip -n "$node" link set eth0 up
    ip -n "$node" link set lo up
    ip netns exec "$node" unshare --uts sh -c 'hostname "$0"; exec /usr/sbin/sshd -D -e -f "$1"' \
        "$node" "$state/sshd_config" &>"$state/$node.log" &
    echo "[$node]:2202 $(<"$state/host_key.pub")" >>"$HOME/.ssh/known_hosts"
    until ssh -n -o BatchMode=yes "$node" true 2>/dev/null; do
        ((SECONDS < 30)) || { tail "$state"/*.log; exit 1; }
        sleep 0.2
    done
done
"$@"
