// OpenMP, built once for LLVM's libomp and once for GCC's libgomp. Dependencies are inferred.
#include "graphs.hpp"

#include <omp.h>

// Runs `submit` on the calling thread, and waits for all the tasks that it leads to.
void with_team(auto submit) {
#pragma omp parallel
#pragma omp masked
    submit();
}

void submit(const Task<1>* task) {
#pragma omp task depend(inout : task->output[0])
    (*task)();
}

void submit(const Task<2>* task) {
#pragma omp task depend(in : task->inputs[0][0], task->inputs[1][0]) depend(out : task->output[0])
    (*task)();
}

void submit(const Task<3>* task) {
#pragma omp task depend(in : task->inputs[0][0], task->inputs[1][0], task->inputs[2][0]) depend(out : task->output[0])
    (*task)();
}

void spawn(uint64_t tasks) {
    for (uint64_t task = 0; task < tasks; task++) {
#pragma omp task
        count_task();
    }
}

void spawn_tree(int depth) {
    if (depth == 0) return count_task();
    for (int child = 0; child < 2; child++) {
#pragma omp task
        spawn_tree(depth - 1);
    }
}

int main(int argc, char** argv) {
    Trial trial(argc, argv);
    omp_set_num_threads(trial.threads());
    if (trial.workload == "spawn_ext") {
        time_spawns(trial, [&] { with_team([&] { spawn(trial["tasks"]); }); });
    } else if (trial.workload == "spawn_tree") {
        time_spawns(trial, [&] { with_team([&] { spawn_tree(trial["depth"]); }); });
    } else if (trial.workload == "burst") {
        time_bursts(trial, [](int pieces, auto& piece) {
#pragma omp parallel for schedule(static)
            for (int i = 0; i < pieces; i++) piece(i);
        });
    } else {
        with_graph(trial, [&](auto graph) {
            graph.time(trial, [&](auto stop) {
                with_team([&] {
                    for (auto& task : graph.tasks) submit(&task);
                });
                stop();
            });
        });
    }
}
