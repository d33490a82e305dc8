// The signature kernel's grid on a GPU. solver.py gives the recurrence, and wavefront.py the launches.
//
// A team of threads solves one pair of series. Each thread owns ROWS rows of the grid and walks along
// them, one column behind the thread above, which hands down its lowest values of K. The rest of the
// grid lives in registers. A launch covers one band of team * ROWS rows; `edges` joins the bands.
//
// Defined by the caller, so that the loops unroll:
//   LIFT       INCREMENT, INTEGRAL or MEAN, which are defined too
//   SETTINGS   how many (scale, gain) settings share the distances
//   FINE       sub-cells along each side of a cell of this grid
//   REPEAT     cells along each side of a cell of the series' own grid; above 1, ROWS must be 1
//   ROWS       rows for each thread
//   CHANNELS   the channel count, or 0 if there are too many to keep a thread's points in registers
//   THREADS    the most threads in a block
//   EXP2       coefficients of 2^f on [-1/2, 1/2], highest first

constexpr int OVERLAP = LIFT == INCREMENT;  // A second difference needs one more point than it has cells.
constexpr int POINTS = ROWS + OVERLAP;
constexpr int CHANNEL_STEP = CHANNELS ? CHANNELS : 2;
constexpr double BOUNDARY = LIFT == MEAN ? 0.0 : 1.0;

// 2^u for u <= 0, as in lanes.py. Unlike the library's, it has no branch, so several run interleaved.
__device__ __forceinline__ double power_of_two(double u) {
    constexpr double coefficients[] = {EXP2};
    constexpr double rounder = 6755399441055744.0;  // 1.5 * 2^52 leaves the nearest integer in the low bits.
    u = u > -300.0 ? u : -300.0;
    const double rounded = u + rounder, fraction = u - (rounded - rounder);
    double value = coefficients[0];
#pragma unroll
    for (int k = 1; k < int(sizeof coefficients / sizeof(double)); k++) value = fma(value, fraction, coefficients[k]);
    const unsigned long long exponent = (unsigned long long)__double_as_longlong(rounded) << 52;
    return __longlong_as_double(__double_as_longlong(value) + exponent);
}

// A thread's points of x. Paths are laid out (channel, time), so that a team reads neighbouring values.
struct Points {
    const double* x;
    int length, channels, times[POINTS];
    double kept[CHANNELS ? CHANNELS : 1][POINTS];

    __device__ __forceinline__ Points(const double* x, int length, int channels, int row)
        : x(x), length(length), channels(channels) {
#pragma unroll
        for (int p = 0; p < POINTS; p++) {
            times[p] = row + p < 0 ? 0 : row / REPEAT + p;
#pragma unroll
            for (int c = 0; c < CHANNELS; c++) kept[c][p] = x[c * length + times[p]];
        }
    }

    // Squared distances to the point whose channels are y[0], y[stride], ...
    __device__ __forceinline__ void distances(const double* y, int stride, double (&out)[POINTS]) const {
#pragma unroll
        for (int p = 0; p < POINTS; p++) out[p] = 0.0;
#pragma unroll CHANNEL_STEP
        for (int c = 0; c < (CHANNELS ? CHANNELS : channels); c++) {
            const double other = y[c * stride];
#pragma unroll
            for (int p = 0; p < POINTS; p++) {
                const double step = (CHANNELS ? kept[c][p] : x[c * length + times[p]]) - other;
                out[p] = fma(step, step, out[p]);
            }
        }
    }
};

// The static kernel at each of a thread's rows or, for the increment lift, its difference down the row.
__device__ __forceinline__ void static_kernel(const double (&distances)[POINTS], double scale, double (&out)[ROWS]) {
    double values[POINTS];
#pragma unroll
    for (int p = 0; p < POINTS; p++) values[p] = power_of_two(distances[p] * scale);
#pragma unroll
    for (int r = 0; r < ROWS; r++) out[r] = OVERLAP ? values[r + OVERLAP] - values[r] : values[r];
}

// Finish one cell. `above` and `left` hold K along those sides, and receive K along the opposite ones.
// `corner` moves from the cell's upper left to its lower left.
__device__ __forceinline__ void advance(
    double drive, double gain, double& corner, double (&above)[FINE], double (&left)[FINE]
) {
    const double half = gain / 2, twelfth = gain * gain / 12;
    const double minus = fma(drive * drive, twelfth, -1.0), plus = fma(drive, fma(drive, twelfth, half), 1.0);
#pragma unroll
    for (int a = 0; a < FINE; a++) {
        double diagonal = corner, k = left[a];
        corner = k;
#pragma unroll
        for (int b = 0; b < FINE; b++) {
            const double up = above[b];
            // The mean is a running sum over both axes, which travels through the team just as K does.
            k = LIFT == MEAN ? fma(drive, gain, up - diagonal) + k : fma(k + up, plus, diagonal * minus);
            diagonal = up;
            above[b] = k;
        }
        left[a] = k;
    }
}

// settings (SETTINGS, 2), xs (n, channels, nx), ys (m, channels, ny), out (SETTINGS, n, m), and
// edges (pairs, columns, SETTINGS, FINE). The band starts at row `first` of `rows`. Rows before 0 are
// padding: nothing drives them, so K keeps its boundary value exactly.
extern "C" __global__ void __launch_bounds__(THREADS) sweep(
    const double* __restrict__ settings, const double* __restrict__ xs, const double* __restrict__ ys,
    double* out, double* edges, int n, int m, int nx, int ny, int channels, int symmetric, int team, int first
) {
    // Steps use the two halves in turn, so that one barrier a step is enough.
    __shared__ double handed[2][SETTINGS][FINE][THREADS];

    const int thread = threadIdx.x, rank = thread % team, row = first + rank * ROWS;
    const int rows = (nx - OVERLAP) * REPEAT, columns = (ny - OVERLAP) * REPEAT;
    const int pairs = symmetric ? n * (n + 1) / 2 : n * m, wanted = blockIdx.x * (blockDim.x / team) + thread / team;
    // A spare team in the last block does no work, but must still reach every barrier.
    const bool live = wanted < pairs;
    const int pair = live ? wanted : 0;
    const int j = symmetric ? int((sqrt(8.0 * pair + 1) - 1) / 2) : pair % m;
    const int i = symmetric ? pair - j * (j + 1) / 2 : pair / m;
    const bool lowest = rank == team - 1, last_band = first + team * ROWS == rows;

    const Points points(xs + i * channels * nx, nx, channels, row);
    const double* y = ys + j * channels * ny;
    double scale[SETTINGS], gain[SETTINGS], corner[SETTINGS], left[SETTINGS][ROWS][FINE], before[SETTINGS][ROWS];
    double distances[POINTS];
    if (OVERLAP) points.distances(y, ny, distances);
#pragma unroll
    for (int s = 0; s < SETTINGS; s++) {
        scale[s] = settings[2 * s], gain[s] = settings[2 * s + 1], corner[s] = BOUNDARY;
        if (OVERLAP) static_kernel(distances, scale[s], before[s]);
#pragma unroll
        for (int k = 0; k < ROWS * FINE; k++) left[s][k / FINE][k % FINE] = BOUNDARY;
    }

    for (int step = 0; step < columns + team - 1; step++) {
        const int column = step - rank;
        if (live && column >= 0 && column < columns) {
            points.distances(y + column / REPEAT + OVERLAP, ny, distances);
#pragma unroll
            for (int s = 0; s < SETTINGS; s++) {
                const long long edge = (((long long)pair * columns + column) * SETTINGS + s) * FINE;
                double above[FINE], now[ROWS];
#pragma unroll
                for (int b = 0; b < FINE; b++)
                    above[b] = rank ? handed[~step & 1][s][b][thread - 1] : first > 0 ? edges[edge + b] : BOUNDARY;
                static_kernel(distances, scale[s], now);
                double diagonal = corner[s];
                corner[s] = above[FINE - 1];
#pragma unroll
                for (int r = 0; r < ROWS; r++) {
                    const double drive = OVERLAP ? now[r] - before[s][r] : now[r];
                    advance(row + r < 0 ? 0.0 : drive, gain[s], diagonal, above, left[s][r]);
                    if (OVERLAP && column % REPEAT == REPEAT - 1) before[s][r] = now[r];
                }
#pragma unroll
                for (int b = 0; b < FINE; b++) {
                    handed[step & 1][s][b][thread] = above[b];
                    if (lowest && !last_band) edges[edge + b] = above[b];
                }
            }
        }
        __syncthreads();
    }

    if (live && lowest && last_band) {
#pragma unroll
        for (int s = 0; s < SETTINGS; s++) {
            out[(s * n + i) * m + j] = left[s][ROWS - 1][FINE - 1];
            if (symmetric) out[(s * n + j) * m + i] = left[s][ROWS - 1][FINE - 1];
        }
    }
}
