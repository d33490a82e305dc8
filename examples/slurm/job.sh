#!/bin/bash
#SBATCH --job-name=sre
#SBATCH --cpus-per-task=2
#SBATCH --mem=6G
#SBATCH --time=48:00:00
#SBATCH --requeue

# The flow runs in this job, and submits its workers as jobs of their own. If time runs out, submit again.
set -euo pipefail

# Prefect's database is SQLite, which is not safe on a network file system. The run folder is the record.
PREFECT_HOME=$(mktemp -d "${SLURM_TMPDIR:-/tmp}/prefect-XXXXXX")
export PREFECT_HOME
trap 'rm -rf "$PREFECT_HOME"' EXIT

sre run study.toml --out runs "$@"
