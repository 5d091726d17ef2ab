"""Make the shipped profiles, by one fit of all boards: python -m analysis.clock.fit_profiles"""

from analysis.clock.published import HERE, fit_to, published_timings
from simfl.devices.profiles import save_profile

fit = fit_to(lambda timing: True)
print(fit.laboratories.spreads)
for board, timings in published_timings().items():
    profile, sources = fit.profile(board), ", ".join(sorted({timing.source for timing in timings}))
    source = f"one fit of all boards; {f'timed by {sources}' if sources else 'no timing of this one is published'}"
    profile = profile.model_copy(update={"sources": {"seconds_per": source} | profile.sources})
    save_profile(profile, HERE.parents[1] / "device_profiles" / f"{board}.yaml")
