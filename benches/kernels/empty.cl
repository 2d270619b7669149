// Does nothing, so that only its launch is timed.
__kernel void empty(__global uint *untouched) {}
