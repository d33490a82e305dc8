"""What only estimators of formats 1 and 2 need. Those carry no runs, and so cannot be fitted again.

A live head that is about to score differently leaves its old form here.
"""

from sre_core.estimators.retired import arma, autoregression, curve, latent, step, switching, trajectory

__all__ = ["arma", "autoregression", "curve", "latent", "step", "switching", "trajectory"]
