"""Constants that several functions share. Each part is the float64 nearest to what the parts before it leave."""

LN2_HIGH = 0.6931471805599453
LN2_LOW = 2.3190468138462996e-17
HALF_PI_HIGH = 1.5707963267948966
HALF_PI_LOW = 6.123233995736766e-17
HALF_PI_LOWEST = -1.4973849048591698e-33

# Below this, x^3 is too small to change x.
SMALL = 2.0**-27
