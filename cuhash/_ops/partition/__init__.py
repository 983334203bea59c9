"""Jobs on a long batch that is split by hash until its pieces fit in shared memory:
kernels/partition/."""
