// A trial as a C++ peer sees it. `src/trial.rs` has the protocol, and `src/work.rs` the same work.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

using Readings = std::map<std::string, double>;

inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Trial {
    std::string subject, workload;
    std::map<std::string, uint64_t> parameters;

    Trial(int argc, char** argv) : subject(argv[1]), workload(argv[2]) {
        for (std::string pair : std::vector(argv + 3, argv + argc)) {
            size_t equals = pair.find('=');
            parameters[pair.substr(0, equals)] = std::stoull(pair.substr(equals + 1));
        }
    }

    uint64_t operator[](const char* name) const { return parameters.at(name); }

    int threads() const { return (*this)["threads"]; }

    void check(uint64_t result) const {
        if (result != (*this)["expect"]) throw std::runtime_error("wrong result: " + std::to_string(result));
    }

    // Repeats `run`, which returns its Readings.
    void repeat(auto run) const {
        double end = now() + (*this)["millis"] / 1e3;
        std::vector<Readings> runs;
        while (runs.size() < 2 || now() < end) runs.push_back(run());
        for (auto& readings : runs) {
            for (auto& [name, value] : readings) std::printf("%s=%.9g ", name.c_str(), value);
            std::puts("");
        }
    }
};

inline uint64_t work(uint64_t value, uint64_t rounds) {
    for (uint64_t round = 0; round < rounds; round++) value = (value ^ (value >> 29)) * 0xbf58476d1ce4e5b9;
    return value;
}

struct alignas(128) Counter {
    std::atomic<uint64_t> value;
};

inline std::mutex counters_lock;
inline std::deque<Counter> counters;

inline void count_task() {
    thread_local Counter* own = [] {
        std::lock_guard guard(counters_lock);
        return &counters.emplace_back();
    }();
    own->value.store(own->value.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

inline uint64_t tasks_counted() {
    std::lock_guard guard(counters_lock);
    uint64_t sum = 0;
    for (auto& counter : counters) sum += counter.value.load(std::memory_order_relaxed);
    return sum;
}

// `spawn_ext` and `spawn_tree`: times `spawn_and_wait`, and checks how many tasks it counted.
void time_spawns(const Trial& trial, auto spawn_and_wait) {
    trial.repeat([&] {
        uint64_t before = tasks_counted();
        double start = now();
        spawn_and_wait();
        double seconds = now() - start;
        trial.check(tasks_counted() - before);
        return Readings{{"seconds", seconds}};
    });
}

// `burst`: `parallel_loop(pieces, piece)` calls `piece` with each number below `pieces`.
void time_bursts(const Trial& trial, auto parallel_loop) {
    struct alignas(128) Cell {
        uint64_t value;
    };
    uint64_t bursts = trial["bursts"], piece_rounds = trial["piece_rounds"], gap_rounds = trial["gap_rounds"];
    trial.repeat([&] {
        std::vector<Cell> cells;
        for (uint64_t seed = 1; seed <= trial["threads"]; seed++) cells.push_back({seed});
        auto piece = [=, cell = cells.data()](int i) { cell[i].value = work(cell[i].value, piece_rounds); };

        double wall = now(), cpu = std::clock(), in_loops = 0;
        volatile uint64_t serial = 1;
        for (uint64_t burst = 0; burst < bursts; burst++) {
            double start = now();
            parallel_loop(int(cells.size()), piece);
            in_loops += now() - start;
            serial = work(serial, gap_rounds);
        }
        double cores = (std::clock() - cpu) / CLOCKS_PER_SEC / (now() - wall);

        uint64_t sum = 0;
        for (auto cell : cells) sum += cell.value;
        trial.check(sum);
        return Readings{{"seconds", in_loops}, {"cores", cores}};
    });
}
