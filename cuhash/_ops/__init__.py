"""Each operation as plan(), then run(): launches over bare addresses, which allocate nothing, wait
for nothing and know no array library."""
