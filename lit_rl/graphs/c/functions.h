/* Stand-ins for libm's float functions that a compiler can vectorise: they have no branches and
   no tables. Each is good to a few units in the last place, and passes NaN and infinity on. */

#define INLINE static inline __attribute__((always_inline))

typedef union { float number; int32_t bits; } float_bits;

INLINE float two_to(int32_t n) { return (float_bits){.bits = (n + 127) << 23}.number; }

/* Splits x into n log 2 + r, and gives exp(r) - 1 by its series. |x| must be below 110. */
INLINE float exp_rest(float x, int32_t *n) {
  const float whole = 12582912.0f; /* adding it leaves an integer in the low bits */
  float_bits sum = {.number = x * 1.44269504f + whole};
  *n = (int32_t)((uint32_t)sum.bits << 23) >> 23;
  float k = sum.number - whole;
  float r = x - k * 0.693359375f + k * 2.12194440e-4f; /* log 2 in two parts; the first is exact */
  float tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
  return r + r * r * (0.5f + r * (1 / 6.f + r * tail));
}

/* Through bits, since a compiler turns a comparison with a constant into a branch. */
INLINE float choose(int condition, float yes, float no) {
  float_bits a = {.number = yes}, b = {.number = no};
  return (float_bits){.bits = (a.bits & -condition) | (b.bits & ~-condition)}.number;
}

INLINE float within(float x, float low, float high) {
  return choose(x < low, low, choose(x > high, high, x));
}

INLINE float quick_exp(float x) {
  int32_t n;
  float rest = exp_rest(within(x, -105, 89), &n);
  return (1 + rest) * two_to(n >> 1) * two_to(n - (n >> 1)); /* 2^n alone may not be a float */
}

INLINE float quick_expm1(float x) {
  int32_t n;
  float rest = exp_rest(within(x, -20, 89), &n), half = two_to(n - 1);
  return choose(n == 0, rest, 2 * (half * rest + (half - 0.5f)));
}

INLINE float quick_tanh(float x) {
  int32_t n;
  float size = fabsf(x), rest = exp_rest(2 * choose(size > 10, 10, size), &n), power = two_to(n);
  float rise = power * rest + (power - 1);
  return copysignf(rise / (rise + 2), x);
}

/* With x = m 2^n and m near 1, log m is 2 atanh((m - 1) / (m + 1)). */
INLINE float quick_log(float x) {
  const int32_t root_of_half = 0x3f3504f3;
  int is_tiny = x < 0x1p-126f;
  float_bits m = {.number = fabsf(x * choose(is_tiny, 0x1p23f, 1))};
  int32_t n = (m.bits - root_of_half) >> 23;
  m.bits -= n * (1 << 23);
  float s = (m.number - 1) / (m.number + 1), q = s * s;
  float series = 2 * s + 2 * s * q * (1 / 3.f + q * (1 / 5.f + q * (1 / 7.f + q * (1 / 9.f))));
  float y = series + (float)(n - (23 & -is_tiny)) * 0.693147181f;
  return choose(x > 0, choose(x < INFINITY, y, x), choose(x == 0, -INFINITY, NAN));
}

/* x / (u - 1) makes up for the rounding of u. */
INLINE float quick_log1p(float x) {
  float u = 1 + x;
  return choose((u == 1) | (u == INFINITY), x, quick_log(u) * (x / (u - 1)));
}

/* Its series near 0, and elsewhere formula 7.1.26 of Abramowitz and Stegun. */
INLINE float quick_erf(float x) {
  float q = x * x, t = 1 / (1 + 0.3275911f * fabsf(x));
  float near = 1 + q * (-1 / 3.f + q * (1 / 10.f + q * (-1 / 42.f + q * (1 / 216.f - q / 1320))));
  float far = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  far = 1 - t * (0.254829592f + t * (-0.284496736f + t * far)) * quick_exp(-q);
  return choose(q < 0.25f, 1.12837917f * x * near, copysignf(far, x));
}

#define expf quick_exp
#define expm1f quick_expm1
#define tanhf quick_tanh
#define logf quick_log
#define log1pf quick_log1p
#define erff quick_erf
