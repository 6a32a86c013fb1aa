# The modules for data-parallel runs.
