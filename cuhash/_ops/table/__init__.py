"""The ops on a container's table: kernels/table/. Each works on Slots, which is one allocation."""
