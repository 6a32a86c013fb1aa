target_sources(quench_core PRIVATE absent.c)
