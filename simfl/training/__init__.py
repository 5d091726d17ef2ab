"""The numerics: weights, local steps and the workers that compute them."""
