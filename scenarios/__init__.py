"""Built-in worlds, each with its published study. A module has _ where its scenario has -."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=[
        "adaptive_trial",
        "adversarial_patients",
        "adapting_to_intents",
        "best_arm",
        "changing_habits",
        "confounded_physicians",
        "dropping_arms",
        "four_armed_casino",
        "greedy_casino",
        "paradoxical_switching",
        "parallel_bandit",
        "random_worlds",
        "swapping_arms",
        "ten_arms",
        "toy_dose",
        "treatment_feedback",
        "two_visits",
        "where_to_intervene",
        "wine",
    ],
)
