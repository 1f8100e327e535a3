#!/bin/sh
# Counts to five, saving each step. Rank 1 crashes once, and the restarted job goes on from what was saved.
#     tutti -n 2 --restarts 2 examples/checkpoint.sh
saved=checkpoint.$TUTTI_RANK
step=0
if [ -e "$saved" ]; then
    step=$(cat "$saved")
    echo "rank $TUTTI_RANK resumes at step $step"
fi

while [ "$step" -lt 5 ]; do
    sleep 0.1
    step=$((step + 1))
    echo "$step" >"$saved.new" && mv "$saved.new" "$saved"
    if [ "$TUTTI_RANK $step $TUTTI_RESTART_COUNT" = "1 3 0" ]; then
        kill -KILL $$
    fi
done
rm "$saved"
echo "rank $TUTTI_RANK is done"
