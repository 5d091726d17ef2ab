name: lte
evidence: a handset of 2012, bounded by a modem's data sheet
active_power: 1288 mW
power_per_mbps_up: 438 mW
power_per_mbps_down: 52 mW
max_power: 3.7 W
tail_power: 1060 mW
tail: 11.6 s
idle_power: 0.24 W
sources:
  active_power: &huang Huang et al. (MobiSys 2012), at second hand; valid at a few Mbit/s
  power_per_mbps_up: *huang
  power_per_mbps_down: *huang
  max_power: Arduino Pro 4G Module data sheet, the top of its 1.8 to 3.7 W at full power
  tail_power: *huang
  tail: *huang
  idle_power: Arduino Pro 4G Module data sheet
