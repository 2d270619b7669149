// Black-Scholes prices of calls: division, sqrt, log and exp. Work-group 256.
static float normal(float x) { return 1.0f / (1.0f + exp(-x * (1.5976f + 0.070566f * x * x))); }

__kernel void options(__global const float4 *terms, __global float *prices) {
    float4 mine = terms[get_global_id(0)];
    float spot = mine.x, strike = mine.y, years = mine.z, spread = mine.w * sqrt(years);
    float d = (log(spot / strike) + 0.02f * years) / spread + 0.5f * spread;
    prices[get_global_id(0)] = spot * normal(d) - strike * exp(-0.02f * years) * normal(d - spread);
}
