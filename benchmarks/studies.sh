#!/bin/sh
# The comparisons over seeds in the docs: sh benchmarks/studies.sh cea|extensions [ROOT [JOBS]]
# Run it again after a stop, and it goes on.
set -eu
study=$1 root=${2:-logs/studies}/$1 jobs=${3:-2}
cli="$(dirname "$0")/../cli.py"

sweep() { python "$cli" sweep --jobs "$jobs" --trainer.default_root_dir "$root" "$@"; }

swingup() {
    sweep --config sac/swingup --seeds 0-4 --model.n_step 1 --model.total_steps 15000 \
        --model.batch_size 128 --model.compile true "$@"
}

case $study in
cea)
    sweep --config ddpg/pendulum --seeds 1-7 \
        --grid model.prioritized=false,true --grid model.cea=false,true
    ;;
extensions)
    iqn='{num_quantiles: 8, num_cosines: 32, head_size: 32}'
    swingup --name plain
    swingup --name n_step --model.n_step 5
    for extension in prioritized ere munchausen d2rl; do
        swingup --name $extension --model.$extension true
    done
    swingup --name iqn --model.iqn "$iqn"
    swingup --name all --model.n_step 5 --model.prioritized true --model.ere true \
        --model.munchausen true --model.d2rl true --model.iqn "$iqn"
    ;;
*)
    echo "There is no study '$study'. Choose cea or extensions." >&2
    exit 2
    ;;
esac
python "$cli" report "$root" --out "$root-report"
