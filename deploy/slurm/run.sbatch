#!/bin/bash
# One run in one allocation, over TLS. Its arguments are those of `tbdask run`; README.md has the rest.
#
#     sbatch --ntasks=33 deploy/slurm/run.sbatch SCANS --out OUT
#
#SBATCH --job-name=tbdask
#SBATCH --ntasks=9
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2560M
#SBATCH --time=4:00:00
#SBATCH --no-kill
#SBATCH --signal=B:TERM@120
set -euo pipefail

tls=${TBDASK_TLS:-$HOME/.tbdask-tls}
if [[ ! -r $tls/tls.key ]]; then
    echo "There are no certificates in $tls. Make them with: deploy/certificates.sh $tls" >&2
    exit 2
fi
# As settings, since the scheduler does not take its --tls flags together with --interface.
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$tls/ca.crt"
export DASK_DISTRIBUTED__COMM__TLS__{SCHEDULER,WORKER}__CERT="$tls/tls.crt"
export DASK_DISTRIBUTED__COMM__TLS__{SCHEDULER,WORKER}__KEY="$tls/tls.key"

# In the folder that the job was submitted from, which every node can read.
scheduler_file=$PWD/tbdask-$SLURM_JOB_ID.json
log=$PWD/tbdask-$SLURM_JOB_ID.log
rm -f "$scheduler_file" # a requeued job keeps its id
trap 'kill $(jobs -p) 2>/dev/null || true; rm -f "$scheduler_file"' EXIT

# Other users share these nodes and their ports, and Dask's HTTP pages have no authentication.
export DASK_DISTRIBUTED__{SCHEDULER,WORKER}__HTTP__ROUTES='[]'
common=(--protocol tls --scheduler-file "$scheduler_file" --no-dashboard --dashboard-address 127.0.0.1:0)
if [[ -n ${TBDASK_INTERFACE:-} ]]; then
    common+=(--interface "$TBDASK_INTERFACE")
fi

dask scheduler "${common[@]}" --port 0 2>>"$log" &
scheduler=$!
until [[ -s $scheduler_file ]]; do
    kill -0 $scheduler 2>/dev/null || { echo "The scheduler did not start: see $log." >&2 && exit 2; }
    sleep 1
done

# One task's core is left to the scheduler and the run. A worker that ends does not end the others.
settings=$(python -c 'from tbdask.pipeline.cluster import WORKER_ENVIRONMENT as e; print(*map("=".join, e.items()))')
# shellcheck disable=SC2086
srun --ntasks=$((SLURM_NTASKS > 1 ? SLURM_NTASKS - 1 : 1)) --kill-on-bad-exit=0 --wait=0 --no-kill \
    env $settings dask worker "${common[@]}" --nthreads 1 --memory-limit "${SLURM_MEM_PER_CPU}MiB" 2>>"$log" &

# Shortly before the time limit, SLURM signals this shell, and the run stops while its workers are still there.
tbdask run "$@" --scheduler "$scheduler_file" --tls "$tls" &
run=$!
trap 'kill $run' TERM
wait $run || wait $run # a signal cuts the first short
