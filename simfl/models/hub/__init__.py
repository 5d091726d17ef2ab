"""Pretrained Hugging Face and timm models, and the ways to adapt them."""
