#!/bin/bash
#SBATCH --job-name=sre
#SBATCH --cpus-per-task=2
#SBATCH --mem=6G
#SBATCH --time=48:00:00
#SBATCH --requeue

# The flow runs in this job, and submits its workers as jobs of their own. If time runs out, submit again.
exec sre run study.toml --out runs "$@"
