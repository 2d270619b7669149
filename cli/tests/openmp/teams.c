// The `teams` construct, with more teams and threads than the machine has CPUs. All of it is correct.

#include <unistd.h>

#include "cases.h"

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif

static void every_team_runs(void) {
    const int counts[] = {1, 3, 256, 20000};
    for (int turn = 0; turn < 4; turn++) {
        int count = counts[turn], *seen = calloc(count, sizeof *seen), ran = 0;
#pragma omp target teams num_teams(count) map(seen[0:count]) reduction(+: ran)
        {
            seen[omp_get_team_num()] += omp_get_num_teams();
            ran++;
        }
        CHECK(ran == count);
        for (int team = 0; team < count; team++) CHECK(seen[team] == count);
        free(seen);
    }
}

// As a kernel that was ported from CUDA is written.
static void every_thread_runs(void) {
    enum { TEAMS = 5, THREADS = 24 };
    int mirrored[TEAMS * THREADS], limit = 0, threads = 0, device = omp_get_num_devices() - 1;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(from: mirrored) device(device)
    {
        int tile[THREADS];
#pragma omp parallel
        {
            int thread = omp_get_thread_num(), index = omp_get_team_num() * THREADS + thread;
            tile[thread] = omp_get_level() == 1 && omp_get_device_num() == device ? index : -1;
#pragma omp barrier
            mirrored[index] = tile[THREADS - 1 - thread];
        }
    }
    for (int i = 0; i < TEAMS * THREADS; i++) CHECK(mirrored[i] == i / THREADS * THREADS + THREADS - 1 - i % THREADS);

#pragma omp target teams num_teams(3) thread_limit(7) map(limit) reduction(+: threads)
#pragma omp parallel num_threads(9) reduction(+: threads)
    {
        threads++;
        if (omp_get_team_num() == 2 && omp_get_thread_num() == 6) limit = omp_get_thread_limit();
    }
    CHECK(threads == 21 && limit == 7);
    CHECK(omp_get_default_device() == 0 && omp_get_thread_limit() > 7);
}

static void loops_are_shared(void) {
    enum { N = 100 };
    int owners[N], last = 0;
    long sum = 0, a = 1, b = 2, c = 3, d = 4, e = 5;
#pragma omp target teams distribute num_teams(7) dist_schedule(static, 3) map(from: owners) lastprivate(last) map(last)
    for (int i = 0; i < N; i++) {
        owners[i] = omp_get_team_num();
        last = i;
    }
    for (int i = 0; i < N; i++) CHECK(owners[i] == i / 3 % 7);
    CHECK(last == N - 1);

    for (int teams = 1; teams < 300; teams *= 6) {
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(3) reduction(+: sum)
        for (size_t i = 0; i < N; i++) sum += i * (a + b + c + d + e);
#pragma omp target teams distribute parallel for num_teams(teams) schedule(static, 1) reduction(+: sum)
        for (int i = N; i > 0; i -= 2) sum += i;
#pragma omp target teams distribute parallel for num_teams(teams) dist_schedule(static, 8) schedule(dynamic) reduction(+: sum)
        for (unsigned i = 0; i < N; i++) sum++;
    }
    CHECK(sum == 4 * (15 * 4950 + 2550 + N));
}

// OpenMP does not promise that, but a GPU runs a small league all at once.
static void teams_meet(void) {
    int arrived = 0, teams = 3 * omp_get_num_procs();
#pragma omp target teams num_teams(teams) map(arrived)
    {
        __atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
        while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < teams) usleep(1000);
    }
    CHECK(arrived == teams);
}

static void leagues_side_by_side(void) {
#pragma omp parallel for num_threads(3)
    for (int teams = 10; teams < 22; teams++) {
        int sum = 0;
#pragma omp target teams num_teams(teams) reduction(+: sum)
#pragma omp parallel num_threads(2) reduction(+: sum)
        sum += omp_get_team_num() + omp_get_num_teams();
        CHECK(sum == teams * (teams - 1) + 2 * teams * teams);
    }
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(every_team_runs), CASE(every_thread_runs), CASE(loops_are_shared), CASE(teams_meet),
        CASE(leagues_side_by_side), {0},
    });
}
