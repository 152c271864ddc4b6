"""The promise that every algorithm's export keeps."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from gymnasium.vector.utils import batch_space

import lit_rl
from lit_rl.cli import main
from lit_rl.graphs.c.compiler import find_compiler
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.support.named_arrays import MASK

TOLERANCE = 1e-5
STEPS = 4
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def assert_export_matches(checkpoint_path):
    """onnxruntime acts as ``predict`` does, each carrying its own state. Returns the session.

    The weights and the normaliser are perturbed first, since a run of a few steps leaves a policy
    that does much the same whatever it sees.
    """
    with tempfile.TemporaryDirectory() as folder:
        checkpoint, out = Path(folder, "perturbed.ckpt"), Path(folder, "new", "policy.onnx")
        save_perturbed(checkpoint_path, checkpoint)
        main(["export", "--ckpt_path", str(checkpoint), "--out", str(out)])
        assert list(out.parent.iterdir()) == [out]
        assert b'.py"' not in out.read_bytes(), "a stack trace, with local paths"
        model = lit_rl.load(checkpoint)
        if find_compiler():  # its own check holds it to predict, or ends the command
            main(
                [
                    "export",
                    "--ckpt_path",
                    str(checkpoint),
                    "--out",
                    str(code := Path(folder, "p.c")),
                ]
            )
            subprocess.run([*find_compiler(), *STRICT, "-fsyntax-only", code], check=True)
        session = onnxruntime.InferenceSession(out.read_bytes())
    for batch in (1, 32):
        _assert_same_steps(model, session, batch)
    return session


def save_perturbed(source, target):
    for seed in range(20):
        model = lit_rl.load(source)
        _perturb(model, torch.Generator().manual_seed(seed))
        observation, mask = _sample(model.spaces, 32, 0)
        actions = _by_name("action", model.predict(observation, action_masks=mask)[0])
        if any(len(np.unique(values, axis=0)) > 1 for values in actions.values()):
            return torch.save({**torch.load(source), "state_dict": model.state_dict()}, target)
    raise AssertionError("The policy ignores its observations, so a match would show nothing.")


def _perturb(model, generator):
    with torch.no_grad():
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if name.endswith("bias"):  # a large one would pick the same action everywhere
                weight.copy_(0.01 * noise)
            else:
                weight.add_(noise * weight.square().mean().sqrt().clamp(min=0.05))
        if isinstance(model.normalizer, RunningNormalizer):
            model.normalizer.mean.uniform_(-0.5, 0.5, generator=generator)
            model.normalizer.std.uniform_(0.3, 2, generator=generator)


def _assert_same_steps(model, session, batch):
    inputs = {entry.name: entry.shape for entry in session.get_inputs()}
    outputs = [entry.name for entry in session.get_outputs()]
    members = getattr(model.spaces, "members", None)
    feed, state = {}, None
    if "state" in inputs:
        feed["state"] = np.zeros((batch, inputs["state"][1]), np.float32)
    for step in range(STEPS):
        everyone, mask = _sample(model.spaces, batch, step)
        observation = everyone
        if members:
            playing = list(members)[step == STEPS - 1 :] or list(members)  # the first one leaves
            observation = {agent: everyone[agent] for agent in playing}
            feed["present"] = np.tile([agent in playing for agent in members], (batch, 1))
        feed.update(_by_name("observation", everyone))
        feed.update({k: v for k, v in _by_name(MASK, mask).items() if k in inputs})
        actual = dict(zip(outputs, session.run(None, feed), strict=True))
        action, state = model.predict(observation, state, action_masks=mask)
        expected = _by_name("action", action)
        if "state" in inputs:
            expected["next_state"], feed["state"] = state, actual["next_state"]
        for name, values in expected.items():
            np.testing.assert_allclose(
                actual[name], values, rtol=0, atol=TOLERANCE, strict=True, err_msg=name
            )


def _sample(spaces, batch, seed):
    """Observations, and masks or None. A mask allows at least one option of each part."""
    if spaces.agents:
        members = enumerate(spaces.members.items())
        drawn = {agent: _sample(own, batch, 100 * seed + index) for index, (agent, own) in members}
        observations, masks = ({agent: pair[i] for agent, pair in drawn.items()} for i in (0, 1))
        return observations, masks if spaces.has_mask else None
    space = batch_space(spaces.observations.space, batch)
    space.seed(seed)
    observation = space.sample()
    if not spaces.has_mask:
        return observation, None
    draws = [np.random.default_rng([seed, n]).random((batch, n)) for n in spaces.actions.choices]
    mask = np.hstack([(part > 0.3) | (part == part.max(1, keepdims=True)) for part in draws])
    if isinstance(observation, dict) and MASK in observation:
        observation[MASK] = mask.astype(observation[MASK].dtype)
    return observation, mask


def _by_name(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in _by_name(f"{name}.{key}", part).items()}
