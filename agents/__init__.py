"""The built-in policies. They use nothing that a user's own agent could not."""

from .bayes_ucb import BayesUCB
from .bayesian_adaptive import BayesianAdaptive
from .causal_thompson import CausalThompson
from .committee import Committee
from .cts import CTS
from .cucb import CUCB
from .epsilon_greedy import EpsilonGreedy
from .exp3 import EXP3
from .follow import Follow
from .gaussian_thompson import GaussianThompson
from .gittins import Gittins
from .gp_ucb import GPUCB
from .group_sequential import GroupSequential
from .hirdc import HIRDC
from .kl_ucb import KLUCB
from .lin_ucb import LinUCB
from .linear_thompson import LinearThompson
from .lucb import LUCB
from .moss import MOSS
from .oracle import Oracle
from .parallel import Parallel
from .posterior_sampling import PosteriorSampling
from .q_learning import QLearning
from .random import Random
from .rdc import RDC
from .rdc_plus import RDCPlus
from .rdc_star import RDCStar
from .restarting import Restarting
from .successive_halving import SuccessiveHalving
from .thompson import Thompson
from .track_and_stop import TrackAndStop
from .transfer import Transfer
from .ucb1 import UCB1
from .ucdtr import UCDTR

__all__ = [
    "CTS",
    "CUCB",
    "EXP3",
    "GPUCB",
    "HIRDC",
    "KLUCB",
    "LUCB",
    "MOSS",
    "RDC",
    "UCB1",
    "UCDTR",
    "BayesUCB",
    "BayesianAdaptive",
    "CausalThompson",
    "Committee",
    "EpsilonGreedy",
    "Follow",
    "GaussianThompson",
    "Gittins",
    "GroupSequential",
    "LinUCB",
    "LinearThompson",
    "Oracle",
    "Parallel",
    "PosteriorSampling",
    "QLearning",
    "RDCPlus",
    "RDCStar",
    "Random",
    "Restarting",
    "SuccessiveHalving",
    "Thompson",
    "TrackAndStop",
    "Transfer",
]
