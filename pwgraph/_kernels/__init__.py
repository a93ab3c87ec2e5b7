"""Loop layout, source generation, the C++ op library, the compilers and the disk cache."""
