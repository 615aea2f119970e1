# shellcheck shell=sh
# The command of every pod. It never founds a cluster, since an empty volume may be a lost one.
identity=$POSTROAD_DATA/identity.toml
invite=/etc/postroad/invites/$POD_NAME
held=/etc/postroad/held/$POD_NAME
# A new computer's invite must not outlast its pod: on a later empty volume it would make a clone.
first_invite=/tmp/invite

can_start() { [ -e "$identity" ] || [ -s "$invite" ] || [ -s $first_invite ]; }

# The first process of a container gets only the signals that it handles.
trap 'exit 0' TERM INT

if [ -e "$held" ]; then
    echo "$POD_NAME is held; take it out of the chart's value 'held' to start it" >&2
    while [ -e "$held" ]; do sleep 1; done
fi
if ! can_start; then
    echo "$POD_NAME has an empty volume and no invite, and waits; if this computer has run before, invite this replica or restore a backup, and otherwise run 'postroad init' once, in one pod" >&2
    until can_start; do sleep 1; done
fi

if [ -e "$identity" ]; then
    # `init` or `restore` may still be at work.
    flock "$POSTROAD_DATA" true
    rm -f $first_invite
elif [ -s $first_invite ]; then
    invite=$first_invite
fi
exec postroad serve --no-init --join "$invite"
