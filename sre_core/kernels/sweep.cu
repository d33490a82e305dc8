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

constexpr int OVERLAP = LIFT == INCREMENT;  // A second difference needs one more point than it has cells.
constexpr int POINTS = ROWS + OVERLAP;
constexpr double BOUNDARY = LIFT == MEAN ? 0.0 : 1.0;

// The static kernel is 2^(scale * distance^2). With STEPS * scale * distance^2 = k + f for a whole k, that is
// 2^(k / STEPS) from a table, times a Taylor series in f whose error is below 3e-15. The library's exp2
// takes about twice the arithmetic, and its branches keep several from being interleaved.
constexpr int STEP_BITS = 5, STEPS = 1 << STEP_BITS;
__shared__ double powers[STEPS];

struct Gaussian {
    double scale;
    unsigned farthest;  // The high word of the distance at which the value is 2^-300, and the exponent still in range.

    __device__ __forceinline__ void set(double its_scale) {
        scale = its_scale * STEPS;
        farthest = __double2hiint(fmin(-300 / its_scale, 1e308));
    }

    __device__ __forceinline__ double operator()(double distance) const {
        constexpr double rounder = 6755399441055744.0;  // Adding 1.5 * 2^52 leaves the nearest integer in the low word.
        constexpr double a = 0.6931471805599453 / STEPS;
        // Positive doubles are ordered as their high words are, and integer instructions are the cheaper ones.
        const unsigned high = __double2hiint(distance);
        distance = __hiloint2double(high < farthest ? high : farthest, __double2loint(distance));
        const double rounded = fma(distance, scale, rounder), f = fma(distance, scale, rounder - rounded);
        const int k = __double2loint(rounded);
        double value = fma(f, a * a * a * a * a / 120, a * a * a * a / 24);
        value = fma(f, fma(f, fma(f, fma(f, value, a * a * a / 6), a * a / 2), a), 1.0) * powers[k & (STEPS - 1)];
        return __hiloint2double(__double2hiint(value) + (k >> STEP_BITS) * (1 << 20), __double2loint(value));
    }
};

// A thread's points of x, and its place along y. Paths are laid out (channel, time), so that a team reads
// neighbouring values.
struct Points {
    const double *x, *y;
    int nx, ny, channels, times[POINTS], time;
    double xs[CHANNELS ? CHANNELS : 1][POINTS], ys[CHANNELS ? CHANNELS : 1];

    // Padding repeats the first point.
    __device__ __forceinline__ Points(const double* x, const double* y, int nx, int ny, int channels, int row)
        : x(x), y(y), nx(nx), ny(ny), channels(channels) {
#pragma unroll
        for (int p = 0; p < POINTS; p++) {
            times[p] = row + p <= 0 ? 0 : row / REPEAT + p;
#pragma unroll
            for (int c = 0; c < CHANNELS; c++) xs[c][p] = x[c * nx + times[p]];
        }
        move_to(0);
    }

    // Called a step ahead, so that no thread keeps the whole block waiting for memory.
    __device__ __forceinline__ void move_to(int next) {
        time = next < ny ? next : ny - 1;
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) ys[c] = y[c * ny + time];
    }

    __device__ __forceinline__ void squared_distances(double (&out)[POINTS]) const {
        constexpr int unrolled = CHANNELS ? CHANNELS : 2;
#pragma unroll
        for (int p = 0; p < POINTS; p++) out[p] = 0.0;
#pragma unroll unrolled
        for (int c = 0; c < (CHANNELS ? CHANNELS : channels); c++) {
#pragma unroll
            for (int p = 0; p < POINTS; p++) {
                const double step = CHANNELS ? xs[c][p] - ys[c] : x[c * nx + times[p]] - y[c * ny + time];
                out[p] = fma(step, step, out[p]);
            }
        }
    }
};

// The static kernel at each of a thread's rows or, for the increment lift, its difference down the row.
__device__ __forceinline__ void static_kernel(const double (&distances)[POINTS], Gaussian kappa, double (&out)[ROWS]) {
    double values[POINTS];
#pragma unroll
    for (int p = 0; p < POINTS; p++) values[p] = kappa(distances[p]);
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

// `memory` holds, in this order: settings (SETTINGS, 2), x (n, channels, nx), y (m, channels, ny),
// out (SETTINGS, n, m), and edges (pairs, columns, SETTINGS, FINE). The band starts at row `first`.
// Rows before 0 are padding: nothing drives them, so K keeps its boundary value exactly.
extern "C" __global__ void __launch_bounds__(THREADS) sweep(
    double* memory, int n, int m, int nx, int ny, int channels, int symmetric, int team, int first
) {
    double *const x = memory + 2 * SETTINGS, *const y = x + n * channels * nx;
    double *const out = y + m * channels * ny, *const edges = out + SETTINGS * n * m;
    // K along the top of each thread's next cell. Steps use the halves in turn, so one barrier a step is enough.
    __shared__ double handed[2][SETTINGS * FINE][THREADS];

    const int thread = threadIdx.x, rank = thread % team, row = first + rank * ROWS;
    const int rows = (nx - OVERLAP) * REPEAT, columns = (ny - OVERLAP) * REPEAT;
    const int pairs = symmetric ? n * (n + 1) / 2 : n * m, wanted = blockIdx.x * (blockDim.x / team) + thread / team;
    // A spare team in the last block does no work, but must still reach every barrier.
    const bool live = wanted < pairs;
    const int pair = live ? wanted : 0;
    const int j = symmetric ? int((sqrt(8.0 * pair + 1) - 1) / 2) : pair % m;
    const int i = symmetric ? pair - j * (j + 1) / 2 : pair / m;
    const bool lowest = rank == team - 1, last_band = first + team * ROWS == rows;

    Points points(x + i * channels * nx, y + j * channels * ny, nx, ny, channels, row);
    for (int k = thread; k < STEPS; k += blockDim.x) powers[k] = exp2(double(k) / STEPS);
    for (int k = 0; k < SETTINGS * FINE; k++) handed[0][k][thread] = handed[1][k][thread] = BOUNDARY;
    __syncthreads();

    Gaussian kappa[SETTINGS];
    double gain[SETTINGS], corner[SETTINGS], left[SETTINGS][ROWS][FINE], before[SETTINGS][ROWS], distances[POINTS];
    if (OVERLAP) points.squared_distances(distances), points.move_to(1);
#pragma unroll
    for (int s = 0; s < SETTINGS; s++) {
        kappa[s].set(memory[2 * s]), gain[s] = memory[2 * s + 1], corner[s] = BOUNDARY;
        if (OVERLAP) static_kernel(distances, kappa[s], before[s]);
#pragma unroll
        for (int k = 0; k < ROWS * FINE; k++) left[s][k / FINE][k % FINE] = BOUNDARY;
    }

    for (int step = 0; step < columns + team - 1; step++) {
        const int column = step - rank;
        if (live && column >= 0 && column < columns) {
            const unsigned edge = (unsigned(pair) * columns + column) * SETTINGS * FINE;
            if (rank == 0 && first > 0)
                for (int k = 0; k < SETTINGS * FINE; k++) handed[step & 1][k][thread] = edges[edge + k];
            points.squared_distances(distances);
            points.move_to((column + 1) / REPEAT + OVERLAP);
            double above[SETTINGS][FINE];
#pragma unroll
            for (int s = 0; s < SETTINGS; s++) {
#pragma unroll
                for (int b = 0; b < FINE; b++) above[s][b] = handed[step & 1][s * FINE + b][thread];
                double now[ROWS], diagonal = corner[s];
                corner[s] = above[s][FINE - 1];
                static_kernel(distances, kappa[s], now);
#pragma unroll
                for (int r = 0; r < ROWS; r++) {
                    const double drive = OVERLAP ? now[r] - before[s][r] : row + r < 0 ? 0.0 : now[r];
                    advance(drive, gain[s], diagonal, above[s], left[s][r]);
                    if (OVERLAP && column % REPEAT == REPEAT - 1) before[s][r] = now[r];
                }
            }
#pragma unroll
            for (int k = 0; k < SETTINGS * FINE; k++)
                if (!lowest) handed[~step & 1][k][thread + 1] = above[k / FINE][k % FINE];
            if (lowest && !last_band) {
#pragma unroll
                for (int k = 0; k < SETTINGS * FINE; k++) edges[edge + k] = above[k / FINE][k % FINE];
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
