name: wifi
evidence: a handset of 2012; the bound is assumed
active_power: 133 mW
power_per_mbps_up: 283 mW
power_per_mbps_down: 137 mW
max_power: 1.5 W
tail_power: 119 mW
tail: 0.24 s
idle_power: 0 W
sources:
  active_power: &huang Huang et al. (MobiSys 2012), at second hand; valid at a few Mbit/s
  power_per_mbps_up: *huang
  power_per_mbps_down: *huang
  max_power: assumed; about what the formula gives for an upload at 5 Mbit/s
  tail_power: *huang
  tail: *huang
  idle_power: assumed to be part of the board's idle power
