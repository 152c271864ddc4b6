/* Matrix products of any strides. A tile of the result stays in registers while it is summed, in
   an order that does not depend on the number of threads. */

#include <string.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif
/* A tile is ROWS by up to WIDE vectors: what 16 or 32 registers hold, beside their factors. */
#if LANES == 16 || defined(__aarch64__)
#define WIDE 4
#else
#define WIDE 2
#endif
#define ROWS 6
#define COLUMNS (WIDE * LANES)
#define DEPTH (LANES == 16 ? 128 : 256) /* so that a panel fits the first cache */
#define WORK_FOR_THREADS 1000000
#define UNROLLED _Pragma("GCC unroll 6")

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float four __attribute__((vector_size(16), aligned(4)));
typedef struct { float *at; long batch, row, column; } matrices; /* and their three strides */

INLINE long least(long a, long b) { return a < b ? a : b; }

INLINE void transpose_four(const float *from, long from_row, float *to) {
  four a = *(four *)from, b = *(four *)(from + from_row);
  four c = *(four *)(from + 2 * from_row), d = *(four *)(from + 3 * from_row);
  four ab0 = {a[0], b[0], a[1], b[1]}, ab2 = {a[2], b[2], a[3], b[3]};
  four cd0 = {c[0], d[0], c[1], d[1]}, cd2 = {c[2], d[2], c[3], d[3]};
  *(four *)to = (four){ab0[0], ab0[1], cd0[0], cd0[1]};
  *(four *)(to + COLUMNS) = (four){ab0[2], ab0[3], cd0[2], cd0[3]};
  *(four *)(to + 2 * COLUMNS) = (four){ab2[0], ab2[1], cd2[0], cd2[1]};
  *(four *)(to + 3 * COLUMNS) = (four){ab2[2], ab2[3], cd2[2], cd2[3]};
}

/* Copies k by n values of b into rows of COLUMNS, with zeros after them. */
static void pack(matrices b, long k, long n, float *restrict panel) {
  long rows = 0, columns = 0; /* the corner that is copied in blocks */
  if (n < COLUMNS) memset(panel, 0, k * COLUMNS * sizeof(float));
  if (b.column == 1) {
    rows = k, columns = n / LANES * LANES;
    for (long i = 0; i < rows; i++)
      UNROLLED for (long j = 0; j < COLUMNS; j += LANES)
        if (j < columns) *(vector *)(panel + i * COLUMNS + j) = *(vector *)(b.at + i * b.row + j);
  } else if (b.row == 1) {
    rows = k / 4 * 4, columns = n / 4 * 4;
    for (long j = 0; j < columns; j += 4)
      for (long i = 0; i < rows; i += 4)
        transpose_four(b.at + j * b.column + i, b.column, panel + i * COLUMNS + j);
  }
  for (long j = 0; j < n; j++)
    for (long i = j < columns ? rows : 0; i < k; i++)
      panel[i * COLUMNS + j] = b.at[i * b.row + j * b.column];
}

/* Sets m by n values of c to a times the panel, or adds that. */
INLINE void tile(int wide, long m, long k, long n, matrices a, const float *panel, matrices c,
                 int adds) {
  vector sums[ROWS][WIDE];
  const float *rows[ROWS];
  UNROLLED for (int i = 0; i < ROWS; i++) {
    rows[i] = a.at + least(i, m - 1) * a.row; /* the last row stands in for missing ones */
    UNROLLED for (int j = 0; j < wide; j++) sums[i][j] = (vector){0};
  }
  _Pragma("GCC unroll 2") for (long step = 0; step < k; step++, panel += COLUMNS) {
    vector across[WIDE];
    UNROLLED for (int j = 0; j < wide; j++) across[j] = ((vector *)panel)[j];
    UNROLLED for (int i = 0; i < ROWS; i++) {
      float factor = rows[i][step * a.column];
      UNROLLED for (int j = 0; j < wide; j++) sums[i][j] += factor * across[j];
    }
  }
  int is_whole = n == wide * LANES && c.column == 1;
  float edge[ROWS][COLUMNS];
  UNROLLED for (int i = 0; i < ROWS; i++)
    UNROLLED for (int j = 0; j < wide; j++) {
      vector *to = (vector *)(is_whole && i < m ? c.at + i * c.row : edge[i]) + j;
      *to = adds && is_whole && i < m ? *to + sums[i][j] : sums[i][j];
    }
  for (long j = 0; j < n && !is_whole; j++)
    for (long i = 0; i < m; i++) {
      float *to = c.at + i * c.row + j * c.column;
      *to = adds ? *to + edge[i][j] : edge[i][j];
    }
}

INLINE matrices from(matrices x, long batch, long row, long column) {
  x.at += batch * x.batch + row * x.row + column * x.column;
  return x;
}

/* Up to COLUMNS columns of one product. */
static __attribute__((noinline)) void strip(long m, long k, long n, matrices a, matrices b,
                                            matrices c) {
  float panel[DEPTH * COLUMNS] __attribute__((aligned(64)));
  for (long start = 0; start < k; start += DEPTH) {
    long depth = least(DEPTH, k - start);
    pack(from(b, 0, start, 0), depth, n, panel);
    for (long i = 0; i < m; i += ROWS) {
      matrices left = from(a, 0, i, start), result = from(c, 0, i, 0);
      long rows = least(ROWS, m - i);
      if (n <= LANES) tile(1, rows, depth, n, left, panel, result, start > 0);
      else if (n <= 2 * LANES) tile(2, rows, depth, n, left, panel, result, start > 0);
      else if (WIDE > 2) tile(WIDE, rows, depth, n, left, panel, result, start > 0);
    }
  }
}

INLINE matrices transposed(matrices x) { return (matrices){x.at, x.batch, x.column, x.row}; }

/* c = a b, for `count` pairs of an m by k and a k by n matrix. */
static __attribute__((noinline)) void product(long count, long m, long k, long n, matrices a,
                                              matrices b, matrices c, int threads) {
  if (n < COLUMNS && m > n && a.row == 1) /* a narrow result would leave lanes empty */
    return product(count, n, k, m, transposed(b), transposed(a), transposed(c), threads);
  long strips = (n + COLUMNS - 1) / COLUMNS;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) if (count * m * k * n >= WORK_FOR_THREADS)
#endif
  for (long part = 0; part < count * strips; part++) {
    long batch = part / strips, j = part % strips * COLUMNS;
    strip(m, k, least(COLUMNS, n - j), from(a, batch, 0, 0), from(b, batch, 0, j),
          from(c, batch, 0, j));
  }
}
