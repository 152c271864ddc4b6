#!/bin/sh
# The comparisons over seeds in the docs: sh benchmarks/studies.sh STUDY [ROOT [JOBS]]
# Run it again after a stop, and it goes on.
set -eu
study=$1 root=${2:-logs/studies}/$1 jobs=${3:-2}
here=$(dirname "$0")
cli="$here/../cli.py"

sweep() { python "$cli" sweep --jobs "$jobs" --trainer.default_root_dir "$root" "$@"; }

# Takes the variant's name, and its flags.
extended() { sweep --config "$here/studies/hopper-plain.yaml" --seeds 0-9 --name "$@"; }

backward() {
    sweep --config bootstrapped_dqn/minatar_breakout --model.total_steps 200000 --seeds 0-4 --name "$@"
}

hopper() {
    sweep --config sac/fast --seeds 0-2 --model.env HopperBulletEnv-v0 --model.total_steps 40000 \
        --model.eval_every 5000 --model.eval_episodes 3 --model.compile true --name "$@"
}

# Takes the size. Every size gets 400 episodes.
deep_sea() {
    size=$1
    shift
    sweep --config "$here/studies/deep-sea-bonus.yaml" --seeds 0-9 --model.env_kwargs "{size: $size}" \
        --model.total_steps $((400 * size)) --name "$@"
}

# Takes the config, and the control's steps: twice the config's.
cea_and_control() {
    sweep --config "$1" --seeds 1-7 --name cea
    sweep --config "$1" --seeds 1-7 --name plain --model.cea false --model.total_steps "$2"
}

case $study in
bonus)
    for size in 10 14 18; do
        deep_sea $size bdqn
        deep_sea $size bebu --model.ebu true
        deep_sea $size ob2i --model.ebu true --model.bonus true
        deep_sea $size ob2i-scaled --model.ebu true \
            --model.bonus '{reward_scale: 0.001, next_scale: 0.001, normalize_reward: true}'
    done
    ;;
fast-parts)
    hopper all
    hopper no-categorical --model.categorical false --model.normalize_reward true
    hopper no-unit_weights --model.unit_weights false
    hopper no-layer_norm --model.layer_norm false
    hopper no-policy_delay --model.policy_delay 1
    hopper no-noise_correlation --model.noise_correlation 0
    ;;
overlap)
    sweep --config sac/swingup-fast --seeds 30-39 --grid model.overlap=false,true
    sweep --config sac/fast --seeds 0-3 --model.env HopperBulletEnv-v0 --model.total_steps 30000 \
        --model.eval_every 5000 --model.eval_episodes 3 --grid model.overlap=false,true
    ;;
cea)
    sweep --config ddpg/pendulum --seeds 1-7 \
        --grid model.prioritized=false,true --grid model.cea=false,true
    ;;
cea-navigation)
    for noise in 0.05 0.3; do
        sweep --config ddpg/navigation-cea --seeds 0-9 --model.noise_std $noise --name cea-$noise
        sweep --config ddpg/navigation-cea --seeds 0-9 --model.noise_std $noise --name plain-$noise \
            --model.cea false
    done
    ;;
cea-grid)
    sweep --config bootstrapped_dqn/grid-cea --seeds 0-9 --name cea
    sweep --config bootstrapped_dqn/grid-cea --seeds 0-9 --name plain --model.cea false
    ;;
cea-highway)
    sweep --config "$here/studies/highway.yaml" --seeds 1-5 --name plain
    # As in the original, the model is pretrained on a run without cea.
    env=highway_env_highway-fast-v0
    model=$root-model/$env/TransitionModel/version_0/checkpoints/best.ckpt
    [ -e "$model" ] || python "$cli" fit --model TransitionModel --seed_everything 0 \
        --model.runs "[$root/$env/plain/version_0]" --trainer.default_root_dir "$root-model"
    sweep --config "$here/studies/highway.yaml" --seeds 1-5 --name cea \
        --model.cea '{every: 256, num_samples: 256, keep_ratio: 0.1}' --model.cea.model_path "$model"
    ;;
cea-state)
    cea_and_control "$here/studies/pendulum-cea-state.yaml" 4000
    ;;
cea-lander)
    cea_and_control "$here/studies/lunar-cea-state.yaml" 60000
    ;;
ebu-forms)
    backward published --model.ebu true
    backward double_q --model.ebu true --model.double_q true
    backward shuffle --model.ebu.shuffle 8192
    backward beta --model.ebu.beta 0.8
    ;;
extensions)
    iqn='{num_quantiles: 8, num_cosines: 32, head_size: 32}'
    extended plain
    extended all --model.n_step 3 --model.prioritized true --model.ere true \
        --model.munchausen true --model.d2rl true --model.iqn "$iqn"
    extended n_step --model.n_step 3
    extended iqn --model.iqn "$iqn"
    for extension in prioritized ere munchausen d2rl; do
        extended $extension --model.$extension true
    done
    ;;
*)
    echo "There is no study '$study'. Choose bonus, cea, cea-navigation, cea-grid, cea-highway," \
        "cea-state, cea-lander, ebu-forms, extensions, fast-parts or overlap." >&2
    exit 2
    ;;
esac
python "$cli" report "$root" --out "$root-report"
