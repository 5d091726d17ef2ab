"""FedASMU (Liu et al., AAAI 2024). docs/algorithms/fedasmu.md has the formulas."""
