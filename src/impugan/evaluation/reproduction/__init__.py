"""Rebuild Tables I-IV of the ImpuGAN paper."""
