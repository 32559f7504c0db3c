// Eigen's thread pool. It has no wait for all tasks, so the submitter watches their count.
#include "trial.hpp"

#include <eigen3/Eigen/ThreadPool>
#include <thread>

void spawn_tree(Eigen::ThreadPool& pool, int depth) {
    if (depth == 0) return count_task();
    for (int child = 0; child < 2; child++) pool.Schedule([&pool, depth] { spawn_tree(pool, depth - 1); });
}

int main(int argc, char** argv) {
    Trial trial(argc, argv);
    // The submitter counts as a thread unless it sleeps.
    bool submitter_sleeps = trial.workload == "spawn_tree";
    Eigen::ThreadPool pool(submitter_sleeps ? trial.threads() : std::max(1, trial.threads() - 1));
    if (trial.workload == "spawn_ext") {
        time_spawns(trial, [&, tasks = trial["tasks"]] {
            uint64_t goal = tasks_counted() + tasks;
            for (uint64_t task = 0; task < tasks; task++) pool.Schedule([] { count_task(); });
            while (tasks_counted() < goal) std::this_thread::yield();
        });
    } else if (trial.workload == "spawn_tree") {
        time_spawns(trial, [&, depth = trial["depth"]] {
            uint64_t goal = tasks_counted() + (1 << depth);
            pool.Schedule([&] { spawn_tree(pool, depth); });
            while (tasks_counted() < goal) std::this_thread::sleep_for(std::chrono::microseconds(200));
        });
    } else {
        time_bursts(trial, [&](int pieces, auto& piece) {
            Eigen::Barrier barrier(pieces - 1);
            auto run = [&](int i) {
                piece(i);
                barrier.Notify();
            };
            for (int i = 1; i < pieces; i++) pool.Schedule([&run, i] { run(i); });
            piece(0);
            barrier.Wait();
        });
    }
}
