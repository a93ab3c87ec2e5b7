"""The three compilers: NVRTC, hipRTC and the machine's C++ compiler. Each keeps every bit, by its own flags."""
