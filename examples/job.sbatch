#!/bin/sh
#SBATCH --nodes=2 --ntasks-per-node=2 --time=12:00:00
#SBATCH --signal=B:TERM@300
exec tutti --grace 4m ./solver "$@"
