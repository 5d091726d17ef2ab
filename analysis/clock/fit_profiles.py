"""Make the shipped profiles, by one fit of all boards: python -m analysis.clock.fit_profiles"""

from analysis.clock.published import HERE, fit_to

fit = fit_to(lambda timing: True)
print(fit.spreads)
fit.save(HERE.parents[1] / "device_profiles")
