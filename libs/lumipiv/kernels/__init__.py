"""How one kernel source runs on CPU and GPU. See docs/kernels.md."""
