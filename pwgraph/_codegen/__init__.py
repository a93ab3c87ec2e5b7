"""From the IR to kernels: the scheduler, loop layouts, C++ source, compilers and the disk cache."""
