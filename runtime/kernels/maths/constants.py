"""Constants that several functions share. Like everything in docs/functions.md, they never change."""

# In float32. The two parts add up to ln 2 within 2^-53.
LN2_HIGH = 0.6931471824645996
LN2_LOW = -1.9046542121259336e-09
