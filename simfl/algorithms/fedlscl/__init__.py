"""Fed-LSCL (Yu et al., 2025): small encoders steer a frozen transformer, and share what they learn by distillation."""
