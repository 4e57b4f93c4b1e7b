"""The learner for each method on a model."""

from mdpserve.arrays import ModelArrays
from mdpserve_worker.learning.adp import ActiveAdp, PassiveAdp
from mdpserve_worker.learning.control import Control
from mdpserve_worker.learning.following import Follower
from mdpserve_worker.learning.learner import Earlier
from mdpserve_worker.learning.sampling import Sampler
from mdpserve_worker.learning.settings import PASSIVE, LearnSettings
from mdpserve_worker.policy import NO_CHOICES, Policy


def learner_for(
    model: ModelArrays,
    settings: LearnSettings,
    policy: Policy = NO_CHOICES,
    earlier: Earlier | None = None,
) -> Sampler:
    method = settings.method
    if method in PASSIVE:
        weights = policy.pair_weights(model.pair_offsets, model.pair_actions)
        kind = PassiveAdp if method == "passive_adp" else Follower
        return kind(model, settings, weights, earlier)
    if method in ("reinforce", "actor_critic"):
        return Follower(model, settings, None, earlier)
    return (ActiveAdp if method == "active_adp" else Control)(model, settings, earlier)
